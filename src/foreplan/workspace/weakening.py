"""Signs in a diff that the tests were made easier to pass. They are for a reviewer to judge."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

from foreplan.plan.words import listing

_TEST_FILE = re.compile(
    r"(^|/)(tests?|specs?|__tests__)/|(^|/)(test_[^/]*|tests?\.\w+)$|([._-](test|spec)|Tests?)\.\w+$"
)
_RUNNER_FILE = re.compile(
    r"(^|/)(foreplan\.toml|conftest\.py|\.?pytest\.(ini|toml)|tox\.ini|noxfile\.py|\.coveragerc|\.rspec|phpunit\.xml"
    r"|(jest|vitest|playwright|karma)\.conf(ig)?\.\w+|\.mocharc\.\w+|\.gitlab-ci\.yml|\.github/workflows/.*)$"
)
_SHARED_FILE = re.compile(r"(^|/)(pyproject\.toml|setup\.cfg|package\.json|Makefile|Cargo\.toml|pom\.xml)$")
_RUNNER_SETTING = re.compile(
    r"""addopts|testpaths|norecursedirs|python_files|--ignore|--deselect|fail.under"""
    r"""|tool.pytest|"test"\s*:|^test\b|\tpytest|testPathIgnore|testMatch|skipTests"""
)
_TEST = re.compile(
    r"""^\s*(?:async\s+)?(?:def|fn|func|(?:public\s+)?(?:void|function))\s+([Tt]est\w*)"""
    r"""|^\s*x?(?:it|test)(?:\.\w+)?[ (]\s*['"`](.+?)['"`]"""
)
_ANNOTATION = re.compile(r"^\s*(#\[(\w+::)?test\b|@Test\b|\[(Fact|Test)\])")
_ASSERTION = re.compile(r"^\s*(assert|self\.assert|expect\(|require\.|t\.(Error|Fatal)|with pytest\.raises)")
_SKIP = re.compile(
    r"pytest\.(mark\.)?(skip|xfail|importorskip)|@(unittest\.)?(skip|expectedFailure)|[sS]kipTest|__test__\s*=\s*False"
    r"|\b(it|test|describe)\.(skip|only|todo)\b|^\s*x(it|describe|test)\b|\bt\.Skip|#\[ignore|@(Disabled|Ignore)\b"
)


def flags(patch: str) -> list[str]:
    files = list(_files(patch))
    # A test that turns up in another file has only moved.
    arrived = Counter(name for _, _, added, _ in files for name in _tests(added))
    found = []
    for path, removed, added, deleted in files:
        is_test = _TEST_FILE.search(path)
        gone = Counter(_tests(removed) if is_test else ())
        lost, arrived = gone - arrived, arrived - gone
        if lost:
            found.append(f"{path}: tests removed: {listing(sorted(lost))}")
        elif is_test and deleted and not gone:
            found.append(f"{path}: test file deleted")
        elif fewer := _excess(_ANNOTATION, removed, added):
            found.append(f"{path}: tests removed: {fewer}")
        elif is_test and not deleted and (fewer := _excess(_ASSERTION, removed, added)):
            found.append(f"{path}: assertions removed: {fewer}")
        if (is_test or path.endswith(".rs")) and (skips := _excess(_SKIP, added, removed)):
            found.append(f"{path}: skips added: {skips}")
        configures = _SHARED_FILE.search(path) and any(map(_RUNNER_SETTING.search, removed + added))
        if configures or _RUNNER_FILE.search(path):
            found.append(f"{path}: changes how the checks run")
    return found


def _files(patch: str) -> Iterator[tuple[str, list[str], list[str], bool]]:
    """Each file's path, its removed and added lines, and whether it was deleted."""
    for section in re.split(r"^diff --git ", patch, flags=re.M)[1:]:
        head, _, body = section.partition("\n@@")
        names = head.partition("\n")[0]  # the same path twice, since renames are not detected
        lines = body.split("\n")
        removed, added = ([line[1:] for line in lines if line.startswith(sign)] for sign in "-+")
        yield names[: len(names) // 2].strip('"')[2:], removed, added, "\ndeleted file mode" in head


def _tests(lines: list[str]) -> list[str]:
    return [match[1] or match[2] for match in map(_TEST.match, lines) if match]


def _excess(pattern: re.Pattern[str], lines: list[str], others: list[str]) -> int:
    """How many more of `lines` than of `others` match, if any."""
    ours, theirs = (sum(1 for line in side if pattern.search(line)) for side in (lines, others))
    return max(ours - theirs, 0)
