"""The commands that a task gives as its verification. Any other command stays text."""

import re
from collections.abc import Iterable, Iterator
from textwrap import dedent

from foreplan.importers import shell
from foreplan.importers.outline import Outline, literal_lines, literal_spans
from foreplan.plan.format.syntax import indent

_WORDS = (
    r"(?:(?:automated|final|independent) )?(?:verif(?:y|ication)|validat(?:e|ion)|test(?:s|ing)?"
    r"|checks?|验证|検証)"
    r"(?: (?:commands?|strategy|plan|steps|gates?))?|quality gates?"
)
_LABEL = re.compile(rf"[\W\d_]*(?:\[.\] \W*)?(?:step \d+\W+)?(?:{_WORDS})[*_\s]*(?:[:：]|$)", re.I)
_EXPECTED = re.compile(r"[\W_]*(?:expect(?:ed|s)?(?: \w+)?|预期|期待|期望|esperado)[*_]*[:： ](.*)", re.I)
_RUN = re.compile(r"\b(?:re-?run|run(?:ning)?|execute|verify|confirm|ensure|check)\b|运行|実行", re.I)
_NOT = re.compile(r"\b(?:not|never|no need|instead of|if|optional(?:ly)?|manual(?:ly)?)\b|n['’]t\b", re.I)
_NO_FAULT = re.compile(
    r"(?i)\b(?:no|0|zero|without)(?: [\w/-]+){0,3} (?:fail\w*|errors?|red)\b|\bfail\w*[:=] ?0"
)
_RED = re.compile(r"\bfail|\bred\b|\berror|non-?zero|\bexits? (?:code )?[1-9]|失败|失敗|\bfalha", re.I)
_GREEN = re.compile(
    r"\bpass|\bsucce|\bexits? (?:with )?(?:code |status )?0|\bgreen\b|\bclean|\bOK\b|\bcompiles|通过|成功",
    re.I,
)
_NOTHING = re.compile(r"\b(?:no|zero|0|nothing|empty|not|only|none)\b", re.I)
_OUTCOME = re.compile(
    r" (?:—|-|should|must|pass(?:es)?|succeeds|completes|compiles|exits|runs|shows|with no)\b.*| [—–(].*"
)
_KIND = r"(?:(?:final|full|automated|manual|end-to-end|e2e|integration|build|run|suite|test|and|&)[ -])*"
_VERIFIES = re.compile(
    r"[\W_]*(?:\[?\w+\] )*(?:(?:final )?checkpoint\b"
    rf"|{_KIND}(?:verification|validation(?! of)|smoke test|verify|validate)"
    r"(?:$| ?(?:and|&|[-—:(,+]|pass\b|gate|of))"
    r"|(?:final|manual) (?:checks?|gates?|tests?|testing|qa)\b"
    r"|(?:re-?)?run\b.*(?:\btests?\b|suite|lint|build|checks?\b|verif|validat|pytest)"
    r"|(?:verify|ensure|confirm|check)\b.*\b(?:pass(?:es|ing)?|green|builds?|succeeds|compiles)\b"
    r"|verify\b.*\b(?:criteria|requirements)\b)",
    re.I,
)
_FAILS_FIRST = re.compile(
    r"\b(?:must|should|to|they|tests?|it) (?:initially )?fails? (?:first|before|initially|until)"
    r"|\bmust fail\b|\bfailing tests?\b|\b(?:ensure|confirm|verify) (?:that )?(?:they|tests?|it) fails?\b"
    r"|\bexpected\W+fail|(?-i:\bRED\b)",
    re.I,
)


def is_verification(title: str) -> bool:
    return bool(_VERIFIES.match(title))


def fails_first(text: str) -> bool:
    """Whether it speaks of tests that are meant to fail until some later work is done."""
    return bool(_FAILS_FIRST.search(text))


def of_script(script: str) -> list[str]:
    return [
        command for command, _ in shell.split(script) if shell.is_command(command) and not _is_prose(command)
    ]


def of_section(text: str) -> list[str]:
    """The commands in a section about verification, where a command may stand without backticks."""
    lines = text.split("\n")
    fenced = literal_lines(lines)
    for index, line in enumerate(lines):
        bare = re.sub(r"^\s*(?:(?:[-*]|\d+\.) (?:\[.\] )?)?(?:Run:? )?", "", line)
        if index not in fenced and "`" not in bare and shell.is_command(bare):
            command = _OUTCOME.sub("", bare) if shell.runs_tests(bare) else bare
            if not _is_prose(command):
                lines[index] = f"`{command}`{bare[len(command) :]}"
    return of_text("\n".join(lines), labelled=True)


def closing_sections(outline: Outline, indexes: Iterable[int]) -> list[str]:
    """The test commands in those sections, outside the tasks, that say how to verify the whole."""
    outside = set(indexes)
    homes = outline.root.find(
        lambda node: node.kind == "heading" and node.start in outside and _LABEL.fullmatch(node.text)
    )
    texts = (outline.text(at for at in range(home.start + 1, home.end) if at in outside) for home in homes)
    return [
        command for text in texts for command in of_text(text, labelled=True) if shell.runs_tests(command)
    ]


def of_text(text: str, *, labelled: bool = False) -> list[str]:
    return [command for command, passes in _verdicts(text, labelled).items() if passes]


def ends_red(text: str) -> bool:
    """Whether the last tests that it runs are to fail."""
    verdicts = [passes for command, passes in _verdicts(text, False).items() if shell.runs_tests(command)]
    return verdicts[-1:] == [False] and True not in verdicts


def _verdicts(text: str, labelled: bool) -> dict[str, bool]:
    """Whether each command is meant to pass. Its last mention counts, as a test may have to fail first."""
    passes: dict[str, bool] = {}
    for command, lead, outcome, under_label in _mentions(text.split("\n")):
        if not shell.is_command(command) or _NOT.search(lead.rpartition(". ")[2]):
            continue
        words = _NO_FAULT.sub("pass", re.sub(r"`[^`]*`", "", outcome))
        green = _GREEN.search(words)
        verifies, told_to_run = labelled or under_label, _RUN.search(lead)
        if _says_it_fails(words) or (not green and fails_first(lead)):
            passes[command] = False
        elif shell.runs_tests(command):
            if verifies or green or told_to_run:
                passes[command] = True
        elif (green and (verifies or told_to_run or "exit" in words)) or (
            verifies and not _NOTHING.search(f"{lead} {outcome}") and re.search("[ /]", command)
        ):
            passes[command] = not _should_find_nothing(command, outcome)
    return passes


def _says_it_fails(words: str) -> bool:
    """What is said first counts, as in "passes, and logs the error", unless some failures are allowed."""
    red, green = _RED.search(words), _GREEN.search(words)
    if red is None or green is None:
        return red is not None
    return red.start() <= green.start() or bool(re.search(r"may fail|still fail|failures", words))


def _should_find_nothing(command: str, outcome: str) -> bool:
    """Whether it is a search that is meant to find nothing, and so exits 1 when all is well."""
    return bool(re.search(r"\b(?:grep|rg)\b", command) and _NOTHING.search(re.sub(r"exits? 0", "", outcome)))


def _mentions(lines: list[str]) -> Iterator[tuple[str, str, str, bool]]:
    """Each piece of code, the words that lead to it, those on its outcome, and whether a label covers it."""
    spans = {span.start: span for span in literal_spans(lines)}
    label: tuple[int, bool] | None = None  # its indent, and whether it covers the lines at that indent
    lead, index = "", 0
    while index < len(lines):
        line, span = lines[index], spans.get(index)
        index = span.stop if span else index + 1
        if not line.strip():
            continue
        following = next((later for later in lines[index : index + 3] if later.strip()), "")
        expected = found[1] or "?" if (found := _EXPECTED.match(following)) else ""
        if span:
            if re.fullmatch(r"\W*(?:bash|sh|shell|zsh|console)?\s*", line) and "<!--" not in line:
                for command, said in shell.split(dedent("\n".join(lines[span.start + 1 : span.stop - 1]))):
                    yield command, f"{lead} run" if expected else lead, said or expected, label is not None
            continue
        item = bool(re.match(r"\s*(?:[-*+]|\d+\.) ", line))
        if match := _LABEL.match(line):
            label = indent(line), not item and not line[match.end() :].strip("*_ ")
        elif (
            label
            and indent(line) <= label[0]
            and not (label[1] and (item or _RUN.match(line) or "`" in line[:1]))
        ):
            label = None
        if _EXPECTED.match(line):
            continue
        pieces = line.split("`")
        for at in range(1, len(pieces) - 1, 2):
            before, after = (
                " ".join(pieces[max(0, at - 21) : at : 2])[-300:],
                "`".join(pieces[at + 1 : at + 12]),
            )
            folder = re.match(r"\** (?:from|in|inside) (?:the )?`([\w./-]+)`(?<!\.\w\w`)", after)
            command = f"cd {folder[1]} && {pieces[at].strip()}" if folder else pieces[at].strip()
            hinted = f"{lead} {before}" if re.fullmatch(r"\W*(?:Run\W*)?", before) else before
            yield command, hinted, f"{after.partition('. ')[0]} {expected}", label is not None
        lead = line if not item or "**" in line or line.rstrip().endswith(":") else lead


def _is_prose(command: str) -> bool:
    bare = re.sub(r"""'[^']*'|"[^"]*\"""", "", command.partition("\n")[0])
    return bool(
        re.search(
            r" (?:the|that|should|is|are|and|shows|returns|contains|passes|succeeds|works"
            r"|exists)\b(?![-_./])",
            bare,
        )
    )
