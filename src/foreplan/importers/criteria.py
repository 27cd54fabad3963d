"""Acceptance criteria written in Markdown."""

import re

from foreplan.importers.outline import Outline
from foreplan.plan.format.syntax import indent

LABEL = re.compile(
    r"(?!\s*<!--)[\W_]*+(?:AC|(?:acceptance|success)(?: criteri(?:a|on))?|definition of done|done when"
    r"|crit[eé]rios? de acei?\w+|critères d.acceptation|akzeptanzkriterien"
    r"|受け入れ(?:基準|条件)|完了条件|验收标准)[*_\s]*(?:[:：][*_]*(.*))?",
    re.I,
)


def of_text(text: str) -> list[str]:
    labelled = any(LABEL.fullmatch(line.rstrip()) for line in text.split("\n"))
    return list(by_line(Outline(text)).values()) if labelled else []


def by_line(outline: Outline) -> dict[int, str]:
    """Each acceptance criterion by its line: what follows the label, or is listed under it."""
    found: dict[int, str] = {}
    lines = outline.lines
    starts = {node.start: node for node in outline.nodes}
    for index, line in enumerate(lines):
        match = None if index in outline.literal else LABEL.fullmatch(line.rstrip())
        if not match:
            continue
        label = starts.get(index)
        end = label.end if label else len(lines)
        last = index if (match[1] or "").strip() else None
        if last is not None:
            found[last] = match[1].strip().removesuffix("_")
        listing = last is None
        for at in range(index + 1, end):
            node, text = starts.get(at), lines[at].strip()
            if not text or (text.startswith("<!--") and text.endswith("-->")):
                last = None
            elif at in outline.literal or (node and node.kind == "heading"):
                break
            elif node and (listing or label) and indent(lines[at]) >= indent(line):
                if not label and node.kind == "box" and re.match(r"\W*T?-?\d+[\d.]", node.text):
                    break  # the next task
                found[last := at] = node.text
            elif node or not re.match(r"[\w`(\"']", text):
                break
            elif last is not None:
                found[last] += f" {text}"
            elif listing and not any(start in found for start in range(index, at)):
                found[last := at] = text
            else:
                break
    return found
