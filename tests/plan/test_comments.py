"""A revision is written around the comments that its file had."""

from foreplan.plan.comments import save_revision
from foreplan.plan.plan import read_file, read_text

OLD = """\
<!-- Owner: Ann -->
# Job

## Steps

### a: First
<!-- Slow on
Mondays -->
- run: `true`

Like this:

```html
<!-- only an example -->
```

<!-- b is next -->
### b: Second
- run: `false`
<!-- the end -->
"""


def revised(tmp_path, text):
    (file := tmp_path / "job.md").write_bytes(OLD.replace("\n", "\r\n").encode())
    save_revision(file, plan := read_text(text).require())
    assert read_file(file).require().digest == plan.digest
    return file.read_text()


def test_comments_stay_before_their_lines(tmp_path):
    text = revised(tmp_path, OLD.replace("<!-- b is next -->", "### new\n- run: `date`\n"))
    assert text.startswith("<!-- Owner: Ann -->\n# Job") and text.endswith("<!-- the end -->\n")
    assert "<!-- Slow on\nMondays -->\n- run:" in text
    assert text.partition("<!-- b is next -->\n")[2].partition("\n")[0].endswith("b: Second")
    assert text.count("only an example") == 1


def test_those_of_a_removed_step_are_kept_too(tmp_path):
    text = revised(tmp_path, "# Job\n## Steps\n### z\nSay:\n```\n- run: true\n### b: Second\n```\n")
    assert all(words in text for words in ("Owner: Ann", "Slow on\nMondays", "b is next", "the end"))
