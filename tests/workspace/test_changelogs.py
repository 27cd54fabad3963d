import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.repos import git, make_repo

from foreplan.workspace import changelogs
from foreplan.workspace.repository import Repository

OLD = "\n## 1.0\n\n### Fixed\n\n- old\n"
RST = "\n1.0\n---\n\n- old\n"
# The base, what landed, the later work, and the result. None is a conflict.
CASES = {
    "appended": ("- a\n", "- a\n- b\n", "- a\n- c\n", "- a\n- b\n- c\n"),
    "newest first": ("# U\n\n- a\n", "# U\n\n- b\n- a\n", "# U\n\n- c\n- a\n", "# U\n\n- c\n- b\n- a\n"),
    "spaced entries": ("- a\n", "- a\n\n- b\n", "- a\n\n- c\n", "- a\n\n- b\n\n- c\n"),
    "no last line feed": ("- a", "- a\n- b", "- a\n- c", "- a\n- b\n- c"),
    "new file": ("", "# Log\n\nAll.\n\n- b\n", "# Log\n\nAll.\n\n- c\n", "# Log\n\nAll.\n\n- b\n- c\n"),
    "shared last line": (
        "- a\n  Thanks!\n",
        "- a\n  Thanks!\n- b\n  Thanks!\n",
        "- a\n  Thanks!\n- c\n  Thanks!\n",
        "- a\n  Thanks!\n- b\n  Thanks!\n- c\n  Thanks!\n",
    ),
    "shared first line": (
        "- Fix\n  a\n",
        "- Fix\n  b\n- Fix\n  a\n",
        "- Fix\n  c\n- Fix\n  a\n",
        "- Fix\n  c\n- Fix\n  b\n- Fix\n  a\n",
    ),
    "a detail and an entry": ("- a\n", "- a\n- b\n", "- a\n  - more\n", "- a\n  - more\n- b\n"),
    "code that looks like a heading": (
        "- a\n",
        "- a\n- b\n```\n# x\nb\n```\n",
        "- a\n- c\n```\n# x\nc\n```\n",
        "- a\n- b\n```\n# x\nb\n```\n- c\n```\n# x\nc\n```\n",
    ),
    "same headings": (
        f"# Log\n{OLD}",
        f"# Log\n\n## [Unreleased]\n\n### Fixed\n\n- b\n{OLD}",
        f"# Log\n\n## Unreleased\n\n### Added\n\n- d\n\n### Fixed\n\n- c\n{OLD}",
        f"# Log\n\n## [Unreleased]\n\n### Fixed\n\n- b\n- c\n\n### Added\n\n- d\n{OLD}",
    ),
    "same heading in two places": (
        "## U\n\n### Added\n\n- a\n",
        "## U\n\n### Fixed\n\n- b\n\n### Added\n\n- a\n",
        "## U\n\n### Added\n\n- a\n\n### Fixed\n\n- c\n",
        "## U\n\n### Fixed\n\n- b\n- c\n\n### Added\n\n- a\n",
    ),
    "an entry stays above a new heading": (
        "# U\n\n- a\n",
        "# U\n\n- a\n\n## Fixed\n\n- b\n",
        "# U\n\n- a\n- c\n",
        "# U\n\n- a\n- c\n\n## Fixed\n\n- b\n",
    ),
    "underlined": (
        f"Log\n===\n{RST}",
        f"Log\n===\n\n1.1\n---\n\nUnreleased\n\n- b\n{RST}",
        f"Log\n===\n\n1.1\n-----\n\nUnreleased\n\n- c\n{RST}",
        f"Log\n===\n\n1.1\n---\n\nUnreleased\n\n- b\n- c\n{RST}",
    ),
    "labels and links": (
        "# U\n\n[U]: x\n",
        "# U\n\n**Fixes**\n- b\n\n[U]: x\n[b]: y\n",
        "# U\n\n**Fixes**\n- c\n\n[U]: x\n[c]: z\n",
        "# U\n\n**Fixes**\n- b\n- c\n\n[U]: x\n[b]: y\n[c]: z\n",
    ),
    "released, with a new section": (
        f"## Unreleased\n\n### Added\n\n- a\n{OLD}",
        f"## Unreleased\n\n## 1.1\n\n### Added\n\n- a\n{OLD}",
        f"## Unreleased\n\n### Added\n\n- a\n- c\n{OLD}",
        f"## Unreleased\n\n### Added\n\n- c\n\n## 1.1\n\n### Added\n\n- a\n{OLD}",
    ),
    "released, by renaming": (
        f"## Unreleased\n\n- a\n{OLD}",
        f"## 1.1\n\n- a\n{OLD}",
        f"## Unreleased\n\n- a\n- c\n{OLD}",
        f"## Unreleased\n\n- c\n\n## 1.1\n\n- a\n{OLD}",
    ),
    "released, by its date": (
        "1.1\n---\n\nUnreleased\n\n- a\n",
        "1.2\n---\n\nUnreleased\n\n1.1\n---\n\nReleased today\n\n- a\n",
        "1.1\n---\n\nUnreleased\n\n- a\n- c\n",
        "1.2\n---\n\nUnreleased\n\n- c\n\n1.1\n---\n\nReleased today\n\n- a\n",
    ),
    "a look-alike section above": (
        "# 1.1\n\nUnreleased\n\n\n# 1.0\n",
        "# 2.0\n\nUnreleased\n\n\n# 1.1\n\nUnreleased\n\n\n# 1.0\n",
        "# 1.1\n\nUnreleased\n\n- c\n\n\n# 1.0\n",
        "# 2.0\n\nUnreleased\n\n\n# 1.1\n\nUnreleased\n\n- c\n\n\n# 1.0\n",
    ),
    "released, with no next version": (
        "# 1.1 (unreleased)\n\n- a\n",
        "# 1.1 (today)\n\n- a\n",
        "# 1.1 (unreleased)\n\n- a\n- c\n",
        None,
    ),
    "two edits of a line": ("- a\n", "- a, b\n", "- a, c\n", None),
    "two edits of a heading": ("# 1\n\n- a\n", "# 2\n\n- a\n", "# 3\n\n- a\n", None),
    "two edits within an entry": ("- a\n  x\n", "- a\n  y\n", "- a\n  z\n", None),
    "an edit and a removal": ("- a\n- z\n", "- z\n", "- a, c\n- z\n", None),
}


def replay(folder, name, base, ours, theirs):
    """The text that results, and the conflicts."""
    commits = []
    for text in (base, ours, theirs):
        if commits:
            git(folder, "checkout", "-q", commits[0])
        if text:
            (folder / name).write_bytes(text.encode())
        git(folder, "add", "-A")
        git(folder, "commit", "-q", "--allow-empty", "-m", "Change")
        commits.append(git(folder, "rev-parse", "HEAD"))
    repository = Repository.find(folder)
    tree, conflicts = repository.replay(commits[2], commits[1])
    return next(repository.contents([f"{tree}:{name}"])), conflicts


@pytest.mark.parametrize("case", CASES)
def test_changelogs_merge(tmp_path, case):
    *sides, expected = CASES[case]
    text, conflicts = replay(make_repo(tmp_path / "project"), "CHANGELOG.md", *sides)
    assert (None if conflicts else text) == expected


@pytest.mark.parametrize("case", [case for case in CASES if CASES[case][3]])
def test_a_file_from_windows_merges_alike(case):
    *sides, expected = (text and "\ufeff" + text.replace("\n", "\r\n") for text in CASES[case])
    assert changelogs.merge("CHANGES.txt", *sides, None) == expected


@pytest.mark.parametrize("driver", ["union", "mine", "default"])
@pytest.mark.parametrize("name", ["NEWS", "code.py"])
def test_no_merge_driver_hides_a_conflict(tmp_path, name, driver):
    repo = make_repo(tmp_path / "project", {".gitattributes": f"* merge={driver}\n" * (driver != "default")})
    git(repo, "config", "merge.mine.driver", "true")
    git(repo, "config", "merge.default", "mine")
    text, conflicts = replay(repo, name, "a\n", "b\n", "c\n")
    assert conflicts == [name] and "b\n=======\nc\n" in text
    assert replay(repo, name, "a\n\n\nz\n", "b\n\n\nz\n", "a\n\n\ny\n") == ("b\n\n\ny\n", [])


def test_only_changelogs_keep_both_insertions(tmp_path):
    assert replay(make_repo(tmp_path / "project"), "history.py", *CASES["appended"][:3])[1] == ["history.py"]
    names = "CHANGELOG ChangeLog CHANGES.rst NEWS a/HISTORY.md docs/release-notes.md docs/releases/1.2.txt"
    assert all(map(changelogs.is_changelog, names.split()))
    assert not any(map(changelogs.is_changelog, ["changelog.xml", "news/post.md", "exchanges.md"]))


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.data())
def test_any_additions_are_kept_whole_under_one_heading_each(data):
    headings = st.sampled_from(["Added", "Fixed", "Removed"])
    shapes = st.sampled_from(["- {}\n", "- {}\n  Thanks!\n", "- Fix:\n  - {}\n", "- {}\nwrapped\n"])

    def grown(sections, side):
        sections = {heading: list(entries) for heading, entries in sections.items()}
        for number in range(data.draw(st.integers(1, 4))):
            entries = sections.setdefault(data.draw(headings), [])
            entry = data.draw(shapes).format(f"{side}{number}")
            entries.insert(data.draw(st.integers(0, len(entries))), entry)
        return sections

    base = grown({}, "base")
    sides = [base, grown(base, "ours"), grown(base, "theirs")]
    texts = ["## U\n" + "".join(f"\n### {h}\n\n{''.join(e)}" for h, e in side.items()) for side in sides]
    sections = changelogs.merge("NEWS.md", *texts, None).split("\n### ")[1:]
    merged = dict(section.split("\n\n", 1) for section in sections)
    assert len(merged) == len(sections)
    for heading in {*sides[1], *sides[2]}:
        entries = {entry for side in sides for entry in side.get(heading, ())}
        assert all(entry in merged[heading] for entry in entries)
        assert len(merged[heading]) == sum(map(len, entries))
