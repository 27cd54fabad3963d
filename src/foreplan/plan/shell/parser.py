"""The outline of a shell command: where its statements, pipes and substitutions begin and end.

The grammar is POSIX's. What bash adds is passed over whole, since /bin/sh may be bash.
"""

from __future__ import annotations

import re
from typing import Literal, TypeAlias

from msgspec import Struct, field

Kind: TypeAlias = Literal[
    "list",  # statements, one after another
    "condition",  # the list after `if`, `elif`, `while` or `until`
    "background",
    "chain",  # two or more joined by && and ||, which are its words
    "not",
    "pipe",
    "simple",
    "group",  # braces, `if` or `case`
    "subshell",
    "loop",
    "function",
    "substitution",
]

_END = r"(?=[\s;&|<>()]|\Z)"
_BLANKS = re.compile(r"(?:[ \t]|\\\n)*(?:#[^\n]*)?")
_CLOSER = re.compile(rf"(?:then|elif|else|fi|do|done|esac|\}}){_END}|\)|;;|;&|\Z", re.A)
_OPENER = re.compile(rf"(?:if|while|until|for|case|\{{|\[\[){_END}|\(\(|\(", re.A)
_FUNCTION = re.compile(r"function[ \t]+[\w:.-]+(?:[ \t]*\([ \t]*\))?|[\w:.-]+[ \t]*\([ \t]*\)")
_REDIRECT = re.compile(r"\d*(<<<|<<-?|[<>]&|>[>|]|<>|&>>?|[<>](?!\())")
_PLAIN = re.compile(r"""[^ \t\n;&|<>()\\'"`$]+""")
_NAME = re.compile(r"\$(?:\{[#!]?)?([A-Za-z_]\w*)", re.A)
ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)\+?=", re.A)


class Unreadable(ValueError):
    """The command has a syntax error, or syntax that is unknown here."""


class Node(Struct):
    kind: Kind
    start: int
    end: int
    children: list[Node] = field(default_factory=list)
    words: list[str] = field(default_factory=list)  # as written, less redirections


class Parser:
    def __init__(self, text: str) -> None:
        self.text, self.at = text, 0
        self.read: list[str] = []  # variables that are expanded before they are set
        self._set: set[str] = set()
        self._documents: list[tuple[str, str]] = []  # here-documents that start on the next line

    def parse(self) -> Node:
        try:
            node = self._list()
        except RecursionError:
            raise Unreadable from None
        self._expect(r"\Z")
        return node

    def _take(self, pattern: str | re.Pattern[str]) -> re.Match[str] | None:
        """Move past the next token if it matches, and otherwise not at all."""
        if match := re.compile(pattern).match(self.text, self._next()):
            self.at = match.end()
        return match

    def _expect(self, pattern: str) -> str:
        if not (match := self._take(pattern)):
            raise Unreadable
        return match[0]

    def _next(self) -> int:
        blanks = _BLANKS.match(self.text, self.at)
        return blanks.end() if blanks else self.at

    def _newlines(self) -> None:
        while self._take("\n"):
            documents, self._documents = self._documents, []
            for operator, word in documents:
                self._document(operator, word)
        self.at = self._next()

    def _document(self, operator: str, word: str) -> None:
        label, margin = re.sub(r"""["'\\]""", "", word), "\t*" if operator == "<<-" else ""
        last = re.compile(rf"^{margin}{re.escape(label)}$\n?|\Z", re.M).search(self.text, self.at)
        assert last
        if label == word:
            self._note(re.sub(r"\\.", " ", self.text[self.at : last.start()]))
        self.at = last.end()

    def _note(self, text: str) -> None:
        self.read += (name for name in _NAME.findall(text) if name not in self._set)

    def _list(self, kind: Kind = "list") -> Node:
        start, statements = self.at, []
        self._newlines()
        while not _CLOSER.match(self.text, self.at):
            node = self._chain()
            if self._take("&"):
                node = Node("background", node.start, self.at, [node])
            elif not _CLOSER.match(self.text, self._next()):
                self._expect(r";|(?=\n)")
            statements.append(node)
            self._newlines()
        return Node(kind, start, self.at, statements)

    def _chain(self) -> Node:
        parts, operators = [self._pipe()], []
        while operator := self._take(r"&&|\|\|"):
            self._newlines()
            operators.append(operator[0])
            parts.append(self._pipe())
        return Node("chain", parts[0].start, self.at, parts, operators) if operators else parts[0]

    def _pipe(self) -> Node:
        if bang := self._take(rf"!{_END}"):
            negated = self._pipe()
            return Node("not", bang.start(), self.at, [negated])
        parts = [self._command()]
        while self._take(r"\|(?!\|)&?"):
            self._newlines()
            parts.append(self._command())
        return Node("pipe", parts[0].start, self.at, parts) if len(parts) > 1 else parts[0]

    def _command(self) -> Node:
        node = Node("simple", self._next(), 0)
        if opener := self._take(_OPENER):
            self._compound(node, opener[0])
            while self._redirect([]):
                pass
        elif self._take(_FUNCTION):
            self._newlines()
            node.kind, node.children = "function", [self._command()]
        else:
            self._simple(node)
        node.end = self.at
        return node

    def _simple(self, node: Node) -> None:
        while True:
            if self._redirect(node.children):
                continue
            if not (word := self._word(node.children)):
                break
            node.words.append(word)
        if self.at <= node.start:
            raise Unreadable
        first = node.words[0] if node.words else ""
        if first in ("read", "getopts"):
            self._set.update(node.words)
        elif first in ("export", "local", "readonly") or all(map(ASSIGNMENT.match, node.words)):
            self._set.update(match[1] for match in map(ASSIGNMENT.match, node.words) if match)

    def _compound(self, node: Node, opener: str) -> None:
        node.kind, inside = "group", node.children
        if opener == "((":
            self._until(")")
            self._until(")")
        elif opener == "[[":
            node.kind, node.words = "simple", [opener]
            while not self._take(rf"\]\]{_END}"):
                _ = self._word([]) or self._expect(r"[\n&|<>()]")
        elif opener in ("{", "("):
            node.kind = "group" if opener == "{" else "subshell"
            inside.append(self._list())
            self._expect(r"\}" if opener == "{" else r"\)")
        elif opener == "if":
            while opener != "fi":
                inside.append(self._list("condition" if opener in ("if", "elif") else "list"))
                opener = self._expect("then|elif|else|fi")
        elif opener == "case":
            self._case(inside)
        else:
            node.kind = "loop"
            self._loop(inside, opener)

    def _case(self, inside: list[Node]) -> None:
        self._word([])
        self._newlines()
        self._expect("in")
        self._newlines()
        while not self._take(rf"esac{_END}"):
            self._take(r"\(")
            while self._word([]) and self._take(r"\|"):
                pass
            self._expect(r"\)")
            inside.append(self._list())
            self._take(";;&?|;&")
            self._newlines()

    def _loop(self, inside: list[Node], opener: str) -> None:
        if opener != "for":
            inside.append(self._list("condition"))
        else:
            name = self._until(")") + self._until(")") if self._take(r"\(\(") else self._word([])
            self._newlines()
            if self._take(rf"in{_END}"):
                while self._word(inside):
                    pass
            self._set.add(name)
            self._take(";")
            self._newlines()
        self._expect("do")
        inside.append(self._list())
        self._expect("done")

    def _redirect(self, substitutions: list[Node]) -> bool:
        if not (operator := self._take(_REDIRECT)):
            return False
        if not (word := self._word(substitutions)):
            raise Unreadable
        if operator[1] in ("<<", "<<-"):
            self._documents.append((operator[1], word))
        return True

    def _word(self, substitutions: list[Node]) -> str:
        """The next word, or nothing if an operator comes first."""
        before, start, text = self.at, self._next(), self.text
        self.at = start
        while self.at < len(text):
            if plain := _PLAIN.match(text, self.at):
                self.at = plain.end()
            elif text[self.at] in "\\'\"`$":
                self._quoting(substitutions, in_quotes=False)
            elif text.startswith(("<(", ">("), self.at):
                self.at += 2
                self._nested()
            elif text[self.at] == "(" and self.at > start and text[self.at - 1] in "=@?*+!":
                self.at += 1  # an array, or an extended pattern
                self._until(")")
            else:
                break
        word = text[start : self.at]
        self.at = self.at if word else before
        return word

    def _quoting(self, substitutions: list[Node], in_quotes: bool) -> None:
        """Move past one character, or all of the quotation or expansion that it opens."""
        text, start = self.text, self.at
        first = text[start]
        self.at += 2 if first == "\\" else 1
        if name := _NAME.match(text, start):
            self._note(name[0])
        if first == "'" and not in_quotes:
            self.at = text.find("'", self.at) + 1
            if not self.at:
                raise Unreadable
        elif first == '"':
            self._until('"', substitutions, in_quotes=True)
        elif first == "`":
            inside = self._backticks()
            substitutions.append(Node("substitution", start, self.at, inside))
        elif text.startswith("$((", start):
            self.at += 1
            self._note(re.sub(r"(?<![\w$#{])(?=[A-Za-z_])", "$", re.sub(r"\$\(.*", "", self._until(")"))))
        elif text.startswith("$(", start):
            self.at += 1
            inside = [self._nested()]
            substitutions.append(Node("substitution", start, self.at, inside))
        elif text.startswith("${", start):
            self._until("}", in_quotes=in_quotes)

    def _nested(self) -> Node:
        documents, self._documents = self._documents, []
        node = self._list()
        self._expect(r"\)")
        self._documents[:0] = documents
        return node

    def _backticks(self) -> list[Node]:
        """Parse what backticks hold, unless it has escapes, which the shell would remove first."""
        text, documents = self.text, self._documents
        if not (match := re.compile(r"((?:[^`\\]|\\.)*)`", re.S).match(text, self.at)):
            raise Unreadable
        inside = []
        if re.search(r'\\[$`\\"]', match[1]):
            self._note(match[1])
        else:
            self.text, self._documents = text[: match.end(1)], []
            inside.append(self.parse())
        self.text, self.at, self._documents = text, match.end(), documents
        return inside

    def _until(self, closer: str, substitutions: list[Node] | None = None, in_quotes: bool = False) -> str:
        start = self.at
        while not self.text.startswith(closer, self.at):
            if self.at >= len(self.text):
                raise Unreadable
            if closer == ")" and self.text[self.at] == "(":
                self.at += 1
                self._until(")")
            else:
                self._quoting([] if substitutions is None else substitutions, in_quotes)
        self.at += 1
        return self.text[start : self.at - 1]
