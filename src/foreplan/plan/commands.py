"""What can be told about a shell command without running it. An unclear command is accepted."""

import re
import shlex
from collections.abc import Iterator
from functools import cache, cached_property
from typing import NamedTuple

from foreplan.plan import globs, shell
from foreplan.plan.catalogue import Catalogue
from foreplan.plan.findings import Subject
from foreplan.plan.format.source import Location
from foreplan.plan.model import Acceptance, Assumption, Step
from foreplan.plan.plan import Plan
from foreplan.plan.words import clip

_BUILTINS = {":", "[", "echo", "exit", "false", "kill", "printf", "pwd", "read", "set", "test", "true"}
_BUILTINS |= {"break", "continue", "getopts", "let", "local", "return", "shift", "shopt", "times", "type"}
_BUILTINS |= {"bg", "fg", "jobs", "ulimit", "umask", "unalias", "unset", "wait"}
# After one of these, what a word means depends on running the command.
_OPAQUE = {".", "[[", "alias", "case", "cd", "command", "declare", "eval", "export", "for", "function"}
_OPAQUE |= {"hash", "if", "install", "pushd", "readonly", "source", "trap", "until", "which", "while"}
_PREFIXES = {"!", "(", "{", "exec", "time"}
_ENGLISH = {"the", "that", "should", "must", "sure", "are", "is", "works", "passes", "correctly"}
_IN_WORDS = 'A criterion in words belongs in "accept".'
_ANOTHER = "Correct the name, use another program, or install this one."  # a planner can install nothing
_INSTEAD = {
    "run": "Work in words belongs in the instructions of an agent's step.",
    "undo": 'If the step cannot be undone, write "undo: none".',
    "probe": "If no command can tell, remove the field.",
}
_EXCUSE = re.compile(
    r"(?:no|not|none|never|n/a|can ?not|can['’]t|impossible|irreversible|manual(?:ly)?|by hand"
    r"|tbd|todo|unknown)(?:[\s,:;!]|\.?$|\.\s)",
    re.IGNORECASE,
)
_INHERITED = {"HOME", "HOSTNAME", "LANG", "LOGNAME", "PATH", "PWD", "RANDOM", "SECONDS", "SHELL", "TERM"}
_INHERITED |= {"TMPDIR", "UID", "USER"}
_Part = Step | Assumption | Acceptance


class _Fault(NamedTuple):
    code: str
    message: str
    remedy: str
    certain: bool = True


class Commands:
    def __init__(self, plan: Plan, catalogue: Catalogue) -> None:
        self.plan, self.catalogue = plan, catalogue
        self.has_program = cache(catalogue.has_program)
        self.fault = cache(self._fault)
        self.inputs = {item.name.lower().replace("-", "_"): item.name for item in plan.inputs}

    def examine(self, it: Subject, field: Location, command: str, part: _Part) -> None:
        what = f'has {"an" if field[0] == "undo" else "a"} "{field[0]}" that'
        if field[0] == "undo" and _EXCUSE.match(command):
            message = f'{what} is not a command: "{clip(command)}"'
            it.error(field, "not-a-command", message, f"Write a shell command. {_INSTEAD['undo']}")
        elif fault := self.fault(command):
            grave = fault.certain
            if fault.code == "missing-program" and field[0] != "check":
                # A `run` that cannot start fails in plain sight, and an earlier step may fetch its program.
                # A missing undo or probe would show only once the step has acted.
                elsewhere = getattr(part, "queue", None) or "PATH" in (part.args or ())
                grave = grave and field[0] != "run" and not elsewhere
            remedy = fault.remedy.replace(_IN_WORDS, _INSTEAD.get(str(field[0]), _IN_WORDS))
            (it.error if grave else it.warn)(field, fault.code, f"{what} {fault.message}", remedy)
        if self.inputs and "$" in command:
            self.variables(it, field, command, part)

    def variables(self, it: Subject, field: Location, command: str, part: _Part) -> None:
        """Refuse `$NAME` for an input that `args` does not pass on, since it would silently read as empty."""
        given = part.args or {}
        for name in shell.variables(command):
            meant = self.inputs.get(name.lower())
            if meant and name not in given and (name == meant or name not in _INHERITED):
                remedy = f'Add "{name}": "{{{{ inputs.{meant} }}}}" to its args.'
                if getattr(part, "tool", None):
                    remedy = "Its checks get the tool's args. Use one of those, or check it in a run step."
                message = f'reads ${name} in "{field[0]}", but is not given the input "{meant}" by that name'
                it.error(field, "input-not-given", message, remedy)

    def _fault(self, command: str) -> _Fault | None:
        if not command or "\0" in command:
            return _Fault("bad-value", "is empty or holds a NUL character", "Write a shell command.")
        if self.is_sentence(command):
            message = f'is a sentence, not a command: "{clip(command)}"'
            return _Fault("not-a-command", message, f"Write a shell command. {_IN_WORDS}")
        try:
            missing = next((name for name in programs(command) if not self.has_program(name)), None)
        except ValueError:
            return _Fault("not-a-command", "leaves a quotation mark open", f"Close it. {_IN_WORDS}")
        if missing and not ("/" in missing and globs.covers(self.written, missing)):
            message = f'names the program "{clip(missing)}", which is not found'
            if self.may_appear(missing, command):
                remedy = "That is fine if an earlier step or the workspace's set-up provides it."
                return _Fault("missing-program", message, remedy, certain=False)
            return _Fault("missing-program", message, f"{_ANOTHER} {_IN_WORDS}")
        if re.search(r"(?:^|[\s=])[“‘]", command) and not re.search("[\"']", command):
            message = "has curly quotes, which the shell takes for letters"
            return _Fault("curly-quotes", message, "Use \" or ', or put those round them.")
        return None

    def is_sentence(self, command: str) -> bool:
        first, *rest = words = command.split()
        if not rest or not all(re.fullmatch(r"[^\W_][\w'’]*[.,!。]?", word) for word in words):
            return False
        verb = first in ("make", "test")  # programs, but also how "make sure that it works" starts
        if not verb and (first in _BUILTINS or first in _OPAQUE or self.has_program(first)):
            return False
        return first.istitle() or (len(rest) > 1 and any(word.rstrip(".") in _ENGLISH for word in rest))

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


def programs(command: str) -> Iterator[str]:
    """The programs that a command surely starts, up to its first complex syntax. Raises ValueError."""
    # Up to the first substitution, here-document, `||`, function, array, comment or line break.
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
            del tokens[-1:]  # the split cut the last token short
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
