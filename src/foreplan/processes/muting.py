"""Finds the probes in which an outage could look like a no: status 1, with nothing on stderr."""

import re
import shlex
from contextlib import suppress
from pathlib import Path

from foreplan.plan.shell.parser import ASSIGNMENT, Node, Parser, Unreadable
from foreplan.processes.strict import QUESTIONS, SEARCHES, program

_DISCARDS = re.compile(r"(?<![\w$])2>(?!\s*(&[12]|/dev/std))|&>|>(?!&)[^;&|\n]*\s2>&1")
# Nothing reports a failure inside a script, so there it is also lost in a pipe, or to a program's own flag.
_LOSES = re.compile(
    r"(?<![\w$])2>(?!\s*(&2|/dev/stderr))|&>|\|&"
    r"|\bcurl\b(?!.*\s(-[a-zA-Z]*S|--show-error)).*\s(-[a-zA-Z]*s|--silent)|\bwget\b.*\s(-[a-z]*q|--quiet)"
)
_SHELLS = {"sh", "bash", "dash", "ksh", "zsh", ".", "source"}
_SHEBANG = re.compile(rb"#!.*\b(ba|da|k|z)?sh\b")


def hides_errors(probe: str, folder: Path) -> bool:
    """Whether a program could fail unheard, in the probe or in a shell script that it answers with."""
    texts = [probe]
    for text in texts:
        pattern = _DISCARDS if text is probe else _LOSES
        try:
            nodes = _answering(Parser(text).parse(), inline=text is probe)
        except (Unreadable, RecursionError):
            if pattern.search(text):
                return True
            continue
        for node in nodes:
            if pattern.search(_own_text(text, node)):
                return True
            if (script := _script(node, folder)) and script not in texts:
                texts.append(script)
    return False


def _answering(root: Node, inline: bool) -> list[Node]:
    """The parts whose failure could become the answer. A test's status 1 is a true no.

    In the probe's own text, the failure of a pipe's writer or of a substitution is reported anyway.
    """
    found = [root]
    for node in found:
        children = node.children[-1:] if inline and node.kind == "pipe" else node.children
        found += (it for it in children if not (inline and it.kind == "substitution"))
    return [it for it in found if it.kind != "simple" or program(it) not in QUESTIONS | SEARCHES]


def _own_text(text: str, node: Node) -> str:
    starts, ends = [node.start, *(it.end for it in node.children)], [it.start for it in node.children]
    own = "".join(text[start:end] for start, end in zip(starts, [*ends, node.end], strict=True))
    return own.replace("\\\n", " ")


def _script(node: Node, folder: Path) -> str | None:
    """The shell code that a command runs, from a file or after `-c`.

    Programs on PATH are not read. Nor is a pipe: `/dev/stdin` would be this process's own, and block.
    """
    with suppress(ValueError, OSError):
        words = [it for it in node.words if not ASSIGNMENT.match(it)] if node.kind == "simple" else []
        first, *rest = shlex.split(" ".join(words))
        if Path(first).name in _SHELLS or first in _SHELLS:
            given, *_ = (it for it in rest if not re.fullmatch(r"[-+].*|pipefail", it))
            if any(re.fullmatch(r"-[a-z]*c", it) for it in rest[: rest.index(given)]):
                return given
            return path.read_text(errors="replace") if (path := folder / given).is_file() else None
        if "/" in first and (path := folder / first).is_file():
            with path.open("rb") as file:
                if _SHEBANG.match(file.readline(200)) or path.suffix == ".sh":
                    return path.read_text(errors="replace")
    return None
