"""Where the parts of a plan stand in its file. This is kept out of `Plan`, so it never affects a digest."""

import json
import re

from msgspec import Struct, field

from foreplan.errors import Diagnostic
from foreplan.plan.words import printable

Location = tuple[str | int, ...]  # a path into the JSON form, such as ("steps", 2, "check", 0)


class Source(Struct):
    path: str | None = None
    lines: dict[Location, int] = field(default_factory=dict)
    json_text: str = ""  # parsed for line numbers only when one is first needed
    unread: set[tuple[str | None, str]] = field(default_factory=set)  # (step, field) already reported
    ticked: set[str] = field(default_factory=set)  # the steps whose boxes say that they are done

    def line(self, *location: str | int) -> int | None:
        """The line of a part, or else of the nearest part that holds it."""
        if self.json_text:
            self.lines, self.json_text = _json_lines(self.json_text), ""
        found = (self.lines.get(location[:size]) for size in range(len(location), -1, -1))
        return next(filter(None, found), None)

    def problem(
        self, where: Location | int, code: str, message: str, remedy: str, step: str | None = None
    ) -> Diagnostic:
        return Diagnostic(
            code=code,
            message=printable(message),
            remedy=printable(remedy),
            path=self.path,
            line=where if isinstance(where, int) else self.line(*where),
            step=step,
        )


def _json_lines(text: str) -> dict[Location, int]:
    lines: dict[Location, int] = {}
    trail: list[str | int | None] = []  # None while an object awaits its next key
    line = 1
    for token in re.findall(r'"(?:[^"\\]++|\\.)*+"|[\n{}\[\],]|[^\s{}\[\],:"]+', text):
        if token == "\n":
            line += 1
        elif token in ("}", "]"):
            trail.pop()
        elif token == ",":
            trail[-1] = trail[-1] + 1 if isinstance(trail[-1], int) else None
        else:
            if trail and trail[-1] is None:
                trail[-1] = json.loads(token)
            if len(trail) <= 4:
                lines.setdefault(tuple(key for key in trail if key is not None), line)
            if token in ("{", "["):
                trail.append(0 if token == "[" else None)
    return lines
