"""The text of a pull request. What people and models wrote stays text in it, and mentions nobody."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from foreplan.core.state import Run
from foreplan.plan.words import clip, code_span, listing
from foreplan.views.shipping import Shipment
from foreplan.views.usage import spending

LIMIT = 65_536  # GitHub's, in characters
LONGEST_LINE = 2000
BEGIN, END = "<!-- foreplan: rewritten at each ship, down to the end mark -->", "<!-- foreplan: end -->"
_OURS = re.compile(rf"(?ms)^{BEGIN}\r?$.*?^{END}(?=\r?$)")
_SPECIAL = re.compile(
    r"(?P<code>(?<!`)(`+)(?!`).+?(?<!`)\2(?!`))|(?P<at>\B@[\w/-]+)|[\\`*\[<&~$]|\b_|_\b|^[#>]"
)


def title(runs: Sequence[Run]) -> str:
    return clip(runs[0].root.plan.title, 200)


def body(shipment: Shipment, runs: Sequence[Run], redact: Callable[[str], str], earlier: str = "") -> str:
    """The pull request's text. What people wrote around Foreplan's part of the `earlier` text is kept."""
    found = _OURS.search(earlier)
    above, below = (earlier[: found.start()], earlier[found.end() :]) if found else (earlier, "")
    above += "\n\n" * bool(above and not found)

    def text(words: str) -> str:
        return _escaped(clip(" ".join(redact(words).split()), LONGEST_LINE))

    plans = [run.root.plan for run in runs]
    steps = [node for run in runs for node in run.steps() if node.kind.written]
    sections = {
        "Goal": [text(plan.goal or plan.title) for plan in plans],
        "Decisions": [text(decision) for plan in plans for decision in plan.decisions],
        "Steps": [text(n.step.title or n.id) + f" ({n.state})" * (n.state != "done") for n in steps],
        "Checks": [
            f"{'Passed' if it.ok else 'Failed'}: {code_span(clip(redact(it.check), LONGEST_LINE))}"
            for it in shipment.checks
        ],
        "Flags": [text(flag) for flag in shipment.flags] or ["None."],
        "Cost": [f"{spending(shipment.usage)}, in {text(listing(shipment.runs))}."],
    }
    room = LIMIT - _size(f"{above}{below}{BEGIN}\n\n{END}")
    return f"{above}{BEGIN}\n{_fitted(sections, room)}\n{END}{below}"


def _fitted(sections: dict[str, list[str]], room: int) -> str:
    """Fit the sections into `room` bytes. Cost and flags get room first, and steps last."""
    shown: dict[str, list[str]] = {}
    room -= 60 * len(sections)  # for a heading, and the line that says what is left out
    for name in ("Cost", "Flags", "Goal", "Decisions", "Checks", "Steps"):
        share = room // 2 if name in ("Goal", "Decisions", "Checks") else room
        lines = shown[name] = []
        for item in sections[name]:
            if (size := _size(item) + 3) > share:
                lines.append(f"- … and {len(sections[name]) - len(lines):,} more")
                break
            lines.append(f"- {item}")
            room, share = room - size, share - size
    return "\n\n".join("\n".join([f"## {name}", *shown[name]]) for name in sections if shown[name])


def _size(text: str) -> int:
    """In bytes, which is within the limit however a forge counts characters."""
    return len(text.encode(errors="replace"))


def _escaped(text: str) -> str:
    return _SPECIAL.sub(lambda it: it["code"] or (f"`{it[0]}`" if it["at"] else f"\\{it[0]}"), text)
