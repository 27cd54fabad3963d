"""What a person needs, besides its arguments, to judge a gate or an `ask` away from the run."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

from foreplan.core.hashing import fingerprint
from foreplan.core.node import Node
from foreplan.core.people import Prompt
from foreplan.plan.model import Json
from foreplan.plan.secrets import mask, shown
from foreplan.views.wording import as_text, shortened

MOST_EVIDENCE, LONGEST_OUTPUT = 20, 2000  # a notification has to fit in a chat message or a mail
GATES = ("confirm", "ask", "question")  # the kinds of prompt that may be answered in bulk


def written_id(id: str) -> str:
    """A step's id without the key of any item: `fee` for `fee.A1`."""
    return re.sub(r"\.[^/]*", "", id)


def joint_digest(gates: Iterable[Prompt]) -> str:
    """A digest that a person passes back, to confirm that they have seen exactly these gates."""
    return fingerprint(sorted([gate.run, gate.id, gate.digest or ""] for gate in gates))


@dataclass(frozen=True)
class Evidence:
    step: str
    title: str
    output: Json
    at: float  # when the step ended
    age: float  # in seconds


@dataclass(frozen=True, kw_only=True)
class GateDetails:
    tool: str | None
    command: str | None
    role: str | None
    concern: str  # why Foreplan asks, where the plan does not
    evidence: list[Evidence]  # from the steps that it needs
    more_evidence: int  # steps that are left out


def details(node: Node, now: float) -> GateDetails:
    step = node.step
    needed = [before for before in node.edges.needs if before.state == "done"]
    return GateDetails(
        tool=step.tool,
        command=step.run,
        role=step.agent_role,
        concern=mask(node.gate.opened.concern) if node.gate else "",
        evidence=[_evidence(before, now) for before in needed[:MOST_EVIDENCE]],
        more_evidence=max(len(needed) - MOST_EVIDENCE, 0),
    )


def _evidence(node: Node, now: float) -> Evidence:
    output, at = shown(node.result.output), node.result.finished or now
    if not node.result.known:
        output = "(nobody knows its output)"
    elif len(text := as_text(output)) > LONGEST_OUTPUT:
        output = shortened(text, LONGEST_OUTPUT)
    return Evidence(node.id, node.step.title, output, at, round(max(now - at, 0), 3))
