import hashlib
import json
import re
import tracemalloc

import pytest

from foreplan.errors import PlanError
from foreplan.plan.format.files import ticked
from foreplan.plan.model import Step
from foreplan.plan.plan import Plan, read_file, read_text
from foreplan.plan.values import canonical

PLAN = """\
# Add login

Goal: Users can sign in.

- on_failure: stop
- output: `{{ steps.pages }}`

## Inputs
- user: Who signs in.
  - default: 007

## Assumptions
- users: There is a users table.
  - check: `grep -q "users" schema.sql`
  - else: fail
- Logins are kept in a cookie.

## Out of scope
- OAuth

## Questions
- reset: Should passwords be resettable?
  - blocks: pages
  - answer: no

## Risks
Sessions may leak.

## Steps

### 1. [ ] schema: Summarise the table
- role: researcher
- effort: 3m

### 2. [ ] pages: Add the pages
- needs: schema
- args: `{"user": "{{ inputs.user }}"}`
- when: `inputs.user != "root"`
- writes: `src/__init__.py`, tests/**/*.{py,txt}
- check: `pytest tests`
- accept: Errors give nothing away.
- confirm: yes

Keep it small.

## Acceptance
- check: `pytest`
"""


def step(body):
    return f"# T\n\n## Steps\n\n### a: Do it\n{body}\n"


def test_both_forms_are_one_model():
    data = {
        "title": "Add login",
        "goal": "Users can sign in.",
        "on_failure": "stop",
        "output": "{{ steps.pages }}",
        "inputs": [{"name": "user", "description": "Who signs in.", "default": "007"}],
        "assumptions": [
            {
                "id": "users",
                "text": "There is a users table.",
                "check": ['grep -q "users" schema.sql'],
                "else": "fail",
            },
            {"text": "Logins are kept in a cookie."},
        ],
        "out_of_scope": ["OAuth"],
        "questions": [
            {"id": "reset", "text": "Should passwords be resettable?", "blocks": ["pages"], "answer": False}
        ],
        "sections": [{"title": "Risks", "text": "Sessions may leak."}],
        "steps": [
            {"id": "schema", "title": "Summarise the table", "role": "researcher", "effort": "3m"},
            {
                "id": "pages",
                "title": "Add the pages",
                "instructions": "Keep it small.",
                "needs": ["schema"],
                "args": {"user": "{{ inputs.user }}"},
                "when": 'inputs.user != "root"',
                "writes": ["src/__init__.py", "tests/**/*.{py,txt}"],
                "check": ["pytest tests"],
                "accept": ["Errors give nothing away."],
                "confirm": True,
            },
        ],
        "acceptance": {"check": ["pytest"]},
    }
    plan = Plan.from_markdown(PLAN)
    assert plan.to_dict() == data
    assert Plan.from_dict(data) == plan == Plan.model_validate_json(canonical(data))
    assert read_text(json.dumps(data)).plan.digest == plan.digest


def test_the_digest_is_of_canonical_json_with_no_defaults():
    written = '{"steps":[{"id":"a","run":"echo é","title":"Do it"}],"title":"T"}'
    assert (
        Plan.from_markdown(step("- run: echo é")).digest
        == "v1:" + hashlib.sha256(written.encode()).hexdigest()
    )


LAYOUTS = {
    "ticked": lambda t: t.replace("[ ]", "[x]"),
    "bom and crlf": lambda t: "\ufeff" + t.replace("\n", "\r\n"),
    "cr": lambda t: t.replace("\n", "\r"),
    "unnumbered": lambda t: re.sub(r"\d\. \[ \] ", "", t),
    "renumbered": lambda t: t.replace("### 1.", "### 10)"),
    "box first": lambda t: t.replace("1. [ ]", "[X] 1."),
    "stars": lambda t: re.sub(r"(?m)^( *)- ", r"\1* ", t),
    "bold": lambda t: re.sub(r"(?m)^( *- )(\w+):", r"\1**\2**:", t),
    "bold with colon": lambda t: re.sub(r"(?m)^( *- |)(\w+): ", r"\1**\2:** ", t),
    "bold ids": lambda t: t.replace("] pages:", "] **pages**:").replace("] schema:", "] `schema`:"),
    "capitals": lambda t: re.sub(r"- (check|confirm: yes|role: res|on_failure)", lambda m: m[0].title(), t),
    "upper headings": lambda t: re.sub(r"(?m)^## (?!Risks).*", lambda m: m[0].upper() + ":", t),
    "smart quotes": lambda t: t.replace('"user": "{{ inputs.user }}"', "“user”: “{{ inputs.user }}”").replace(
        '"root"', "“root”"
    ),
    "trailing spaces": lambda t: t.replace("\n", "  \n"),
    "double spaced": lambda t: t.replace("\n", "\n\n"),
    "tabs": lambda t: t.replace("\n  - ", "\n\t- "),
    "hard spaces": lambda t: re.sub(r"(?m)^(#+|-) ", "\\1\xa0", t),
    "wide colons": lambda t: (
        t.replace("confirm: ", "confirm：").replace("pages: ", "pages：").replace("reset: ", "reset：")
    ),
    "no backticks": lambda t: t.replace("`", ""),
    "wrapped": lambda t: t.replace("give nothing", "give\n  nothing").replace("Users can", "Users\ncan"),
    "fenced": lambda t: t.replace("`pytest tests`", "\n  ```sh\n  pytest tests\n  ```"),
    "nested list": lambda t: t.replace("needs: schema", "needs:\n  - schema"),
    "rules": lambda t: t.replace("\n## ", "\n---\n\n## ").replace("\n### 2", "\n***\n### 2"),
    "comments": lambda t: t.replace("- confirm", "<!--\n### old: Gone\n- run: rm x\n-->\n- confirm"),
    "goal section": lambda t: t.replace("Goal: Users can sign in.", "").replace(
        "## Inputs", "## Goal\nUsers can sign in.\n## Inputs"
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_does_not_change_the_digest(layout, tmp_path):
    text = LAYOUTS[layout](PLAN)
    assert text != PLAN
    (tmp_path / "p.md").write_bytes(text.encode())
    plan, original = Plan.load(tmp_path / "p.md"), Plan.from_markdown(PLAN)
    assert plan == original
    assert plan.digest == original.digest


@pytest.mark.parametrize(
    "old",
    [
        "Keep it",
        "schema.sql",
        "OAuth",
        "may leak",
        "__init__",
        "007",
        "- confirm: yes\n",
        "- needs: schema\n",
    ],
)
def test_any_edit_of_content_changes_the_digest(old):
    assert (
        Plan.from_markdown(PLAN.replace(old, "" if old[0] == "-" else "x")).digest
        != Plan.from_markdown(PLAN).digest
    )


GATES = [
    *(
        "- confrim: yes",
        "- confirmed: yes",
        "- comfirm: true",
        "- confirm yes",
        "- confirm = yes",
        "- confirm - yes",
    ),
    *(
        "confirm: yes",
        "Confirm: Yes",
        "**confirm:** yes",
        "-confirm: yes",
        "  - confirm: yes",
        "\t* confirm: yes",
    ),
    *("> - confirm: yes", "1. confirm: yes", "- [ ] confirm: yes", "- [x] confirm: yes", "`confirm: yes`"),
    *(
        "#### confirm: yes",
        "| confirm | yes |",
        "- confirm：yes",
        "- con\u200bfirm: yes",
        "- c\u043enfirm: yes",
    ),
    *("Send it. confirm: yes", "- confirm: yse", "- confirm:", "    confirm: yes", "- confirm; yes"),
    *(
        "```\n- confirm: yes",
        "```\ntext\n- confirm: yes\n\n### b\n- args:\n```json\n{}\n```",
        "<!--\n- confirm: yes",
        "<!--\n- confirm: yes\n\nA --> B",
        "```\nx\n- confirm: yes\n\n```\ny",
    ),
]


@pytest.mark.parametrize(
    "before",
    [
        "",
        "- run: ls\n",
        "- run: ls\n\n",
        "- run: ls\n\nSome prose.\n",
        "- accept: Fine\n",
        "- accept:\n",
        "\n## Notes\n",
    ],
)
def test_a_gate_is_the_field_or_an_error_and_never_prose(before):
    for gate in GATES:
        reading = read_text(step(before + gate))
        assert reading.plan.steps[0].confirm or [d.line for d in reading.diagnostics], gate


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (step("- neds: b"), 6, 'Did you mean "needs"?'),
        (step("- run: ls\n- depends on: b"), 7, 'no field "depends on"'),
        (step("Prose.\n- chekc: ls"), 7, 'reads as the field "check"'),
        (step("- check `ls`"), 6, 'reads as the field "check"'),
        (step("- run: ls\n- run: pwd"), 7, "given twice"),
        (step("- check:"), 6, "has no value"),
        (step("- check: `pytest` passes"), 6, "unclear where the command"),
        (step("- run: cd x\n  rm -r y"), 6, "unclear where the command"),
        (step("- run: ls\n\n- depends on: b"), 8, 'Did you mean "needs"?'),
        (step("Pay.\n\nRequires approval: yes"), 8, 'reads as the field "confirm"'),
        (step("- uses: `db` `cache`"), 6, "not one entry"),
        (step("- writes: `a.py` (new), `b.py`"), 6, "not one entry"),
        (step("## Assumptions\n- It is up.\n  else: cancel"), 8, 'reads as the field "else"'),
        ("# T\noutput: {{ steps.a }}\n## Steps\n", 2, 'reads as the field "output"'),
        (step("<!-- to do\n\nA --> B"), 6, "never closed"),
        (step("- args: {id: 1}"), 6, "not valid JSON"),
        (step('- args: {"a": 1, "a": 2}'), 6, '"a" is given twice'),
        (step('- args: {"a": NaN}'), 6, "not a JSON value"),
        (step('- args: {"a": "\\ud800"}'), 6, "surrogate"),
        (step("- args: [1]"), 6, "a JSON object"),
        (step("- args: null"), 6, "a JSON object"),
        (step('- args: {"a": ' + "[" * 100 + "]" * 100 + "}"), 6, "100 deep"),
        (step("- args: " + "[" * 100_000), 6, "100 deep"),
        (step("- effort: soon"), 6, "not a duration"),
        (step("- retries: -1"), 6, "0 or more"),
        (step("- role: boss"), 6, "researcher"),
        (step("### Do the thing"), 6, "no step id"),
        (step("## Acceptance\n- All tests pass"), 7, "- accept:"),
        (step("## Assumptions\n- It is up.\n- check: `ping`"), 8, "Indent it"),
        (step("## Inputs\n- n: A count\n- type: number"), 8, "Indent it"),
        (step("## Inputs\n- n: A count\n  - type: number\n  - default: many"), 9, "must be a number"),
        (step("## Goal\nOne\n## Goal\nTwo"), 8, "given twice"),
        (step("# Again"), 6, "second title"),
        ("# T\n- on_falure: stop\n## Steps\n", 2, 'Did you mean "on_failure"?'),
        ("## Steps\n### a", 1, "no title"),
        ("# T\n", 1, "## Steps"),
        ('{"title": "T",\n"steps": [}', 2, "not valid JSON"),
        (
            '{"title": "T", "steps": [\n{"id": "a"},\n{"id": "b",\n"confrim": true}]}',
            4,
            'Did you mean "confirm"?',
        ),
        ('{"title": "T", "steps": [\n{"id": "a"},\n{"run": "ls"}]}', 3, 'has no "id"'),
        ('{"title": "T", "steps": [{"id": "a",\n"check": "ls"}]}', 2, "a list"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_bad_input_names_its_line_and_cause(text, line, words):
    [problem] = read_text(text, "p").diagnostics
    assert (problem.path, problem.line, problem.severity) == ("p", line, "error")
    assert words in str(problem)
    assert problem.remedy


@pytest.mark.parametrize("tiny", ["{}", "[]", "0", '"ab"', "[[[[0]]]]"])
def test_a_json_plan_of_millions_of_tiny_steps_is_refused_before_it_is_built(tiny):
    text = '{"title": "T", "steps": [' + f"{tiny}," * (30_000_000 // len(f"{tiny},")) + "{}]}"
    tracemalloc.start()
    try:
        [problem] = read_text(text).diagnostics
        assert tracemalloc.get_traced_memory()[1] < 10 * 2**20
    finally:
        tracemalloc.stop()
    assert problem.code == "limit" and "4,000,000 JSON values" in problem.message


def test_only_values_count_toward_the_json_limit(monkeypatch):
    text = json.dumps({"title": '\\",[{' * 50, "steps": [{"id": "a", "args": {}, "needs": []}]})
    monkeypatch.setattr("foreplan.plan.format.files.MAX_VALUES", 7)
    assert read_text(text).diagnostics == []
    monkeypatch.setattr("foreplan.plan.format.files.MAX_VALUES", 6)
    assert [problem.code for problem in read_text(text).diagnostics] == ["limit"]


def test_ordinary_prose_stays_prose():
    prose = (
        "- Add the page\n- Then: link it\n\nCheck the docs at https://example.com.\nUsers: admins only.\n"
        "Confirm that it works.\n\n#### Details\n\n````md\n### b: Not a step\n- confirm: yes\n````"
        "\n\n```markdown\n## Usage\n### Install\n- Run it.\n```"
    )
    [only] = Plan.from_markdown(step(f"- run: ls\n\n{prose}")).steps
    assert (only.instructions, only.confirm) == (prose, None)


@pytest.mark.parametrize(
    "lost",
    [
        "### b: Pay\n\n- run: pay",
        "- confirm: yes",
        "- when: inputs.go",
        "* **Check:** `ls`",
        "## Questions\n- Pay?",
    ],
)
def test_two_open_fences_do_not_hide_the_plan_between_them(lost):
    for opener in ("```", "```python", "```markdown", "```md", "~~~", "~~~ Markdown"):
        prose = f"Like this:\n{opener}\nx = 1\n\n{lost}\n\n{opener[:3]}\ny = 2"
        [problem] = read_text(step(prose)).diagnostics
        assert (problem.code, problem.line) == ("unclosed-fence", 7)
        plan = Plan(title="T", steps=[Step(id="a", instructions=prose, run=f"cat <<END\n{lost}\nEND")])
        assert Plan.from_markdown(plan.to_markdown()) == plan
    example = f"````\n{lost}\n````"
    assert Plan.from_markdown(step(example)).steps[0].instructions == example


def test_a_fenced_workflow_is_prose():
    prose = "```yaml\n- run: npm test\n  when: always\nrules:\n    - when: manual\n```"
    assert Plan.from_markdown(step(prose)).steps[0].instructions == prose


@pytest.mark.parametrize(
    ("written", "entries"),
    [
        ('["a.py", "app/[id].ts"]', ("a.py", "app/[id].ts")),
        ("[a.py, b.py]", ("a.py", "b.py")),
        ("[src/**]", ("src/**",)),
        ("[id]", ("[id]",)),
        ("[lang]/a.ts, [lang]/[id]", ("[lang]/a.ts", "[lang]/[id]")),
        ("[]", ()),
        ("None", ()),
        ("(none)", ()),
        ("`none`", ("none",)),
        ("**", ("**",)),
    ],
)
def test_lists_as_people_write_them(written, entries):
    assert Plan.from_markdown(step(f"- writes: {written}")).steps[0].writes == entries


def test_none_is_no_step_and_no_question_unless_it_is_quoted():
    plan = Plan.from_markdown(step("- needs: none\n## Questions\n- None.\n## Inputs\n- N/A"))
    assert (plan.steps[0].needs, plan.questions, plan.inputs) == ((), (), ())
    plan = Plan(title="T", steps=[Step(id="none"), Step(id="b", needs=["none"])])
    assert Plan.from_markdown(plan.to_markdown()) == plan


def test_loose_prose_is_kept():
    plan = Plan.from_markdown("# T\nWhy we do it.\n## Steps\nIn any order.\n### a\n")
    assert [section.text for section in plan.sections] == ["Why we do it.", "In any order."]


def test_other_scripts():
    plan = Plan.from_markdown(
        "# 登录\n## Steps\n### 準備：調べる\n### हिंदी: शीर्षक\n- needs: 準備\n- effort: 20 min\n### 3: x\n"
    )
    assert plan.steps == (
        Step(id="準備", title="調べる"),
        Step(id="हिंदी", title="शीर्षक", needs=["準備"], effort="20 min"),
        Step(id="3", title="x"),
    )


@pytest.mark.parametrize("name", ["plan.md", "new/plan.json"])
def test_save_and_load(tmp_path, name):
    plan = Plan.from_markdown(PLAN)
    plan.save(tmp_path / name)
    assert Plan.load(tmp_path / name) == plan
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [tmp_path / name]


def test_saving_keeps_a_link_and_the_mode(tmp_path):
    (real := tmp_path / "real.md").touch(0o600)
    (link := tmp_path / "link.md").symlink_to(real)
    Plan.from_markdown(PLAN).save(link)
    assert link.is_symlink()
    assert real.read_text().startswith("# Add login")
    assert real.stat().st_mode & 0o777 == 0o600


def test_files_that_cannot_be_used(tmp_path):
    (tmp_path / "latin.md").write_bytes(b"# T\ncaf\x81")
    with (tmp_path / "big.md").open("wb") as file:
        file.truncate(32 * 2**20 + 1)
    for name, words in {
        "latin.md": "error: this is not UTF-8",
        "big.md": "32 MiB",
        "none.md": "No such",
        "": "directory",
    }.items():
        assert read_file(tmp_path / name).plan is None
        with pytest.raises(PlanError, match=words):
            Plan.load(tmp_path / name)
    with pytest.raises(PlanError, match="cannot write"):
        Plan.from_markdown(PLAN).save(tmp_path / "latin.md" / "p.md")
    with pytest.raises(PlanError, match="100,000"):
        Plan.from_dict({"title": "T", "steps": [{"id": "a"}] * 100_001})


def test_too_many_steps_are_refused_before_any_is_read(monkeypatch):
    monkeypatch.setattr("foreplan.plan.format.parser.MAX_STEPS", 2)
    assert len(Plan.from_markdown(step("### b")).steps) == 2
    [problem] = read_text(step("- unknown: field\n### b\n### c\n### d")).diagnostics
    assert (problem.code, problem.line) == ("limit", 8)


def test_ticking_finds_only_the_empty_boxes_of_real_steps():
    text = "\ufeff# é\r\n## Notes\r\n### [ ] a\r\n## Steps\r\n### 1. [{}] é: [ ]\r\n"
    text += "```\r\n### [ ] a\r\n```\r\n### [x] b\r\n### c\r\n### [ ] d\n###  [{}] a  "
    assert ticked(text.format(" ", " ").encode(), ["é", "a", "b", "c"]).decode() == text.format("x", "x")


def test_the_json_schema_describes_every_field_and_fits_a_plan():
    import jsonschema

    schema = Plan.model_json_schema()
    jsonschema.validate(Plan.from_markdown(PLAN).to_dict(), schema)
    for part in [schema, *schema["$defs"].values()]:
        assert all(field.get("description") for field in part["properties"].values())
