"""What can be told about a shell command without running it. When unsure, it passes."""

import re
import shlex
from collections.abc import Iterator
from functools import cache, cached_property

from foreplan.plan import globs
from foreplan.plan.catalogue import Catalogue
from foreplan.plan.findings import Subject
from foreplan.plan.model import Plan
from foreplan.plan.source import Location
from foreplan.plan.words import clip

_BUILTINS = {
    ":",
    "[",
    "echo",
    "exit",
    "false",
    "kill",
    "printf",
    "pwd",
    "read",
    "set",
    "test",
    "true",
    "wait",
}
_BUILTINS |= {"break", "continue", "getopts", "let", "local", "return", "shift", "shopt", "times", "type"}
_BUILTINS |= {"bg", "fg", "jobs", "ulimit", "umask", "unalias", "unset"}
# After one of these, what a word means depends on running the command.
_OPAQUE = {
    ".",
    "[[",
    "alias",
    "case",
    "cd",
    "command",
    "declare",
    "eval",
    "export",
    "for",
    "function",
    "hash",
}
_OPAQUE |= {"if", "pushd", "readonly", "source", "trap", "until", "which", "while", "install"}
_PREFIXES = {"!", "(", "{", "exec", "time"}
_ENGLISH = {"the", "that", "should", "must", "sure", "are", "is", "works", "passes", "correctly"}


class Commands:
    def __init__(self, plan: Plan, catalogue: Catalogue) -> None:
        self.plan, self.catalogue = plan, catalogue
        self.has_program = cache(catalogue.has_program)
        self.verdict = cache(self._verdict)

    def examine(self, it: Subject, field: Location, command: str) -> None:
        if verdict := self.verdict(command):
            certain, code, message, remedy = verdict
            # A command that cannot start fails in plain sight. A check that cannot would waste the work.
            report = it.error if certain and (field[0] == "check" or code == "bad-value") else it.warn
            report(field, code, f'has a "{field[0]}" that {message}', remedy)

    def _verdict(self, command: str) -> tuple[bool, str, str, str] | None:
        if not command or "\0" in command:
            return True, "bad-value", "is empty or holds a NUL character", "Write a shell command."
        words = command.split()
        wordy = len(words) > 1 and all(re.fullmatch(r"[^\W_][\w'’]*[.,!。]?", word) for word in words)
        if wordy and words[0] not in _BUILTINS - {"test"} and words[0] not in _OPAQUE:
            english = len(words) > 2 and not _ENGLISH.isdisjoint(word.rstrip(".") for word in words[1:])
            no_program = words[0] in ("make", "test") or not self.has_program(words[0])
            if no_program and (english or words[0].istitle()):
                remedy = 'Write a shell command. A criterion in words belongs in "accept".'
                return True, "not-a-command", f'is a sentence, not a command: "{clip(command)}"', remedy
        try:
            missing = next((name for name in _programs(command) if not self.has_program(name)), None)
        except ValueError:
            remedy = 'Close it. A criterion in words belongs in "accept".'
            return True, "not-a-command", "leaves a quotation mark open", remedy
        if missing and not ("/" in missing and globs.covers(self.written, missing)):
            remedy = 'Install it, or correct the name. A criterion in words belongs in "accept".'
            if expected := self.may_appear(missing, command):
                remedy = "That is fine if an earlier step or the workspace's set-up provides it."
            return (
                not expected,
                "missing-program",
                f'names the program "{clip(missing)}", which is not found',
                remedy,
            )
        if re.search(r"(?:^|[\s=])[“‘]", command) and not re.search("[\"']", command):
            return (
                False,
                "curly-quotes",
                "has curly quotes, which the shell takes for letters",
                "Use \" or '.",
            )
        return None

    def may_appear(self, program: str, command: str) -> bool:
        if self.catalogue.setup or not self.run_words.isdisjoint({"install", "add", "sync", "ci"}):
            return True
        return "/" in program and bool(self.written or self.runs - {command})

    @cached_property
    def written(self) -> set[str]:
        return {path for step in self.plan.steps for path in step.writes + step.produces}

    @cached_property
    def runs(self) -> set[str]:
        return {step.run for step in self.plan.steps if step.run}

    @cached_property
    def run_words(self) -> set[str]:
        return {word for command in self.runs for word in command.split()}


def _programs(command: str) -> Iterator[str]:
    """The programs that a command surely starts, as far as it is simple. Raises ValueError."""
    head = re.split(r"\$[({']|`|<<|\|\||\(\s*\)|\(\(|=\(|#|\\\n|\n", command[:2000], maxsplit=1)[0]
    lexer = shlex.shlex(head, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    tokens: list[str] = []
    try:
        while (token := lexer.get_token()) is not None:
            tokens.append(token)
    except ValueError:
        if head == command:
            raise
    else:
        if head != command and not head[-1:].isspace() and command[len(head)] != "\n":
            del tokens[-1:]  # it was cut short
    quoted = re.search(r"""["'\\][;|&]""", head)  # the lexer does not tell `\;` from `;`
    starting = True
    for token in tokens:
        if token in _OPAQUE or token.startswith("PATH="):
            return
        if token in (";", "&&", "|", "&"):
            if quoted:
                return
            starting = True
        elif starting and token not in _PREFIXES and not re.match(r"\w+=", token):
            starting = False
            if token not in _BUILTINS and not re.search(r"[$*?~<>(){}]|^[\d-]|^$", token):
                yield token
