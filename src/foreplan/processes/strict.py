"""Makes a shell command stop at its first failure.

`set -e` alone misses failures in pipes, in `a && b`, after `!` and in substitutions, and is off in all
that stands before `&&` or `||`. Debian's /bin/sh has no `pipefail`, and bash's fails `seq 999999 | head`.
Another shell would change what commands mean. So the command stays in /bin/sh, with tests of its status
written in. They add no lines, so the shell's own messages still give the right ones.
"""

import re
from bisect import bisect
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Literal, TypeAlias

from foreplan.plan.shell.parser import ASSIGNMENT, Node, Parser, Unreadable

# In a "check", every test is an assertion. A "probe" must report any failure on stderr, since status 1 alone
# would be read as the answer "it did not happen".
Purpose: TypeAlias = Literal["run", "check", "probe"]

COMPLAINT = "foreplan: "  # starts each line that is added to stderr
_TESTS = {"[", "[[", "test"}
QUESTIONS = _TESTS | {"grep", "which", "type", "hash", "pgrep", "cmp"}
_JUMPS = {"exit", "return", "break", "continue"}
SEARCHES = {"grep", "cat"}  # whose status 1 tells a probe that there is nothing to be found

_FUNCTIONS = {
    "_fp_again": "{ return $?; }",
    "_fp_lost": f'{{ echo "{COMPLAINT}line $1 failed with status $?" >&2; return 2; }}',
    "_fp_broken": "{ set -- ${_fp_broke:-$?}; _fp_broke=; return $1; }",
    # Each part of a pipe reports its status as it exits, before its neighbours can see the pipe close.
    "_fp_part": """{ set -- $? "$@"; trap "echo @fp \\$? $2 $3 $4 >&REPORTS" EXIT; return $1; }""",
    # A writer's broken pipe is excused only if its reader reported first. 120 is Python's failed flush.
    "_fp_pipe": f"""(
        set +eux; IFS=' ' parts=$1 left=$1 worst=0 ended= cut=;
        while [ $left -gt 0 ]; do
            IFS= read -r line || exit 137;
            case $line in
                (*'@fp '*) printf %s "${{line%@fp *}}" >&2;;
                (*[Bb]'roken pipe'* | *EPIPE* | *'signal 13'* | *'curl: (23)'*) cut=1; continue;;
                (*) printf '%s\\n' "$line" >&2; continue;;
            esac;
            set -- ${{line##*@fp }}; left=$((left - 1)) ended="$ended,$2,";
            case $ended in (*,$(($2 + 1)),*) case $1:$cut in (141:* | 120:* | *:1) continue;; esac;; esac;
            case $1 in (0 | $4) continue;; esac;
            [ $2 = $parts ] || echo "{COMPLAINT}$3 failed in a pipe, with status $1" >&2;
            [ $1 -lt $worst ] || worst=$1;
        done;
        exit $worst
    )""",
}


@lru_cache(maxsize=256)
def script(command: str, purpose: Purpose) -> str:
    """What to give `/bin/sh -c`."""
    try:
        outline = Parser(command).parse()
        body = _Writer(command, purpose).write(outline)
    except (Unreadable, RecursionError):  # most likely a syntax error, which the shell will explain
        return f"set -e; (set -o pipefail) 2>/dev/null && set -o pipefail; {command}"
    used = (f"{name}() {' '.join(code.split())}; " for name, code in _FUNCTIONS.items() if name in body)
    prelude = "".join(used).replace("REPORTS", _descriptors(command)[0])
    return ("" if purpose == "probe" else "set -e; ") + prelude + body


def program(node: Node) -> str:
    """The program that gives a statement its status."""
    while node.kind in ("not", "pipe"):
        node = node.children[-1]
    words = [word for word in node.words if not ASSIGNMENT.match(word)] if node.kind == "simple" else []
    return "which" if words[:2] == ["command", "-v"] else words[0] if words else ""


@lru_cache(maxsize=8)
def _descriptors(command: str) -> list[str]:
    """Two file descriptors that the command does not use. /bin/sh may support none above 9."""
    used = "".join(re.findall(r"\d(?=[<>])|(?<=[<>]&)\d", command))
    return sorted("8765439", key=lambda digit: digit in used)[:2]


class _Writer:
    def __init__(self, text: str, purpose: Purpose) -> None:
        self.text, self.purpose = text, purpose
        self.probe = purpose == "probe"
        self.breaks = [match.start() for match in re.finditer("\n", text)]

    def write(self, node: Node) -> str:
        match node.kind:
            case "background":  # in braces, so that it takes a separator as any statement does
                return f"{{ {self._source(node)} }}"
            case "condition" | "not" if not self.probe:
                return self._source(node)
            case "list":
                return self._list(node)
            case "chain" if self._asks(node) and not self.probe:
                return self._joined(
                    node, [*map(self._source, node.children[:-1]), self.write(node.children[-1])]
                )
            case "pipe":
                return self._pipe(node)
            case "loop":
                return self._loop(node)
            case "simple" if program(node) not in _TESTS:
                return self._substituted(node, [self.write(child) for child in node.children])
            case "substitution" if self.probe and node.children and node.children[0].children:
                return self._heard(node)
        return self._joined(node, [self.write(child) for child in node.children])

    def _source(self, node: Node) -> str:
        return self.text[node.start : node.end]

    def _joined(self, node: Node, written: Sequence[str]) -> str:
        """The node's text, with these in place of its children."""
        pieces: list[str] = []
        at = node.start
        for child, text in zip(node.children, written, strict=True):
            pieces += (self.text[at : child.start], text)
            at = child.end
        return "".join(pieces) + self.text[at : node.end]

    def _asks(self, node: Node) -> bool:
        """Whether a statement ends like `[ -f x ] && rm x`, where a no leaves a status but is no failure."""
        if node.kind == "chain":
            *questions, action = map(program, node.children)
            last = node.children[-1]
            if last.kind == "group" and last.children and last.children[-1].children:
                action = program(last.children[-1].children[-1])
            if "||" in node.words or action in _JUMPS:
                return "||" not in node.words
            return self.purpose == "run" and QUESTIONS.issuperset(questions) and action not in QUESTIONS
        if node.kind in ("group", "loop"):
            return any(self._asks(child) for child in node.children)
        return node.kind == "list" and bool(node.children) and self._asks(node.children[-1])

    def _list(self, node: Node, then: str = "") -> str:
        """Rewrite a list so that after a failure, each statement only passes the status on.

        `then` is shell code to add after the last statement.
        """
        written = []
        runs = list(self._runs(node.children))
        for number, run in enumerate(runs):
            texts = [self.write(statement) for statement in run]
            for at, following in enumerate(run[1:]):
                if self._reads_status(following):
                    texts[at] = f"{{ {texts[at]}; }} && :"  # which keeps the status from `set -e`
            if number and not self._stops_itself(runs[number - 1][-1], node):
                texts[0] = f"{self._on_failure(runs[number - 1][-1], '_fp_again')} (*) {texts[0]}"
                texts[-1] += ";; esac"
            written += texts
        if then:
            written[-1] += f"; {then}"
        for at, (statement, following) in enumerate(pairwise(node.children)):
            if statement.kind == "background" and not self.text[statement.end : following.start].strip(" \t"):
                written[at] += ";"
        return self._joined(node, written)

    def _stops_itself(self, statement: Node, within: Node) -> bool:
        """Whether `set -e` is enough here. Adding nothing keeps a long script within the size limit."""
        plain = statement.kind == "simple" and not statement.children and program(statement) != "[["
        return plain and within.start == 0 and not self.probe

    def _runs(self, statements: Sequence[Node]) -> Iterator[Sequence[Node]]:
        """The statements, split after each one whose failure is to end the list."""
        start = 0
        for at, statement in enumerate(statements, 1):
            if at == len(statements) or not (self._asks(statement) or self._reads_status(statements[at])):
                yield statements[start:at]
                start = at

    def _reads_status(self, node: Node) -> bool:
        """Whether a statement starts by looking at `$?`, and so takes on the failure of the one before."""
        while node.kind != "function" and not (
            node.kind == "simple" or self.text.startswith("case", node.start)
        ):
            if not node.children:
                return False
            node = node.children[0]
        end = node.children[0].start if node.kind != "simple" and node.children else node.end
        return bool(
            re.search(r"\$\{?\?", re.sub(r"""("[^"]*")|'[^']*'""", r"\1", self.text[node.start : end]))
        )

    def _on_failure(self, failed: Node, action: str) -> str:
        """The start of a `case`. Outside a probe, `set +e` switches it off."""
        if self.probe:
            return f"case $? in ([!0]*) _fp_lost {self._line(failed)}; {action};;"
        return f"case $?$- in ([!0]*e*) {action};;"

    def _line(self, node: Node) -> int:
        return bisect(self.breaks, node.start) + 1

    def _loop(self, node: Node) -> str:
        """Rewrite a loop so that a failed round ends it, with that round's status."""
        body = node.children[-1]
        head = [self.write(child) for child in node.children[:-1]]
        if not body.children or self._asks(body):
            return self._substituted(node, [*head, self._list(body)])
        leave = f"{self._on_failure(body.children[-1], '_fp_broke=$?; break')} (*) _fp_again && :;; esac"
        return f"{{ {self._substituted(node, [*head, self._list(body, leave)])}; _fp_broken; }}"

    def _substituted(self, node: Node, written: list[str]) -> str:
        """Move substitutions ahead of the command, so that one that fails stops the command from running."""
        first = []
        if not self.probe and (node.kind == "loop" or program(node)):
            assigned = {match[1] for match in map(ASSIGNMENT.match, node.words) if match}
            for at, child in enumerate(node.children):
                # A moved substitution could miss an earlier assignment, or change `$?` for later words.
                movable = assigned.isdisjoint(re.findall(r"\$\{?(\w+)", self._source(child)))
                if child.kind == "substitution" and movable and not self._reads_status(node):
                    first.append(f"_fp_{at}={written[at]} && ")
                    written[at] = f"${{_fp_{at}}}"
        text = self._joined(node, written)
        return f"{{ {''.join(first)}{text}; }}" if first else text

    def _heard(self, node: Node) -> str:
        """Rewrite a probe's substitution so that it reports its failure on stderr."""
        [inside] = node.children
        last = inside.children[-1]
        quiet = "0 | 1" if program(last) in SEARCHES | _TESTS else "0"
        complain = f"case $? in ({quiet}) _fp_again;; (*) _fp_lost {self._line(node)};; esac"
        return self._joined(node, [self._list(inside, complain)])

    def _pipe(self, node: Node) -> str:
        reports, out = _descriptors(self.text)
        parts, written = node.children, []
        for number, part in enumerate(parts, 1):
            name, last = re.sub(r"[^\w./-]", "", program(part), flags=re.A), number == len(parts)
            excused = 1 if self.probe and name in SEARCHES and not last else 0
            # Python, Node and curl do not die of a broken pipe: only their stderr tells it from a failure.
            watched = any(map(self._stops_early, parts[number:]))
            streams = f">&{out} " if last else f"2>&{reports} " if watched else ""
            report = f"_fp_part {number} {name or f'part-{number}'} {excused} && :"
            written.append(f"( {report}; ( {self.write(part)} ) {streams}{reports}>&- {out}>&- )")
        return f"{{ {{ {self._joined(node, written)}; }} {reports}>&1 | _fp_pipe {len(parts)}; }} {out}>&1"

    def _stops_early(self, node: Node) -> bool:
        quiet = any(re.match(r"-[A-Za-z]*[qm]|--quiet|--max-count", word) for word in node.words)
        return program(node) == "head" or (program(node) == "grep" and quiet)
