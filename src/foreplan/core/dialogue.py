"""What passes between a step's agent and people: questions, requests for scope, and messages.

None of them spends an attempt, and the step always goes on from its saved work.

- A question makes the step wait, with no lane. Its answer is a message that later steps get too.
- A request for scope is a proposal to widen the step's `writes`, which only a person can approve.
- A message is unheard until the step next starts to act, or its agent takes it while at work. Until then
  the step's work does not count: a running attempt is stopped, and work in its checks goes back to the agent.

This is the record, which `fold/dialogue.py` keeps. `requests.py` decides what follows from a question or a
request, and `telling.py` is what people call.
"""

from __future__ import annotations

from msgspec import field

from foreplan.core import events as ev
from foreplan.core.record import Record
from foreplan.plan.model import Json, Step

MOST_QUESTIONS = 3  # for one step
MOST_REQUESTS = 3


class Dialogue(Record):
    messages: list[ev.Told] = field(default_factory=list)
    heard: int = 0  # how many of the messages the agent has been given
    questions: int = 0
    question: ev.Asked | None = None  # the question that awaits an answer
    requests: int = 0
    request: ev.ScopeRequested | None = None  # the request that awaits a decision
    requested_as: Step | None = None  # the step as it was at that request
    refused: set[str] = field(default_factory=set)  # files that the agent may not ask for again
    # What the next brief, the reviewer or a person should know.
    last: ev.AttemptEnded | None = None  # the end of the step's latest attempt to act
    notes: list[str] = field(default_factory=list)  # since that attempt began
    earlier_notes: list[str] = field(default_factory=list)
    conversation: dict[str, Json] = field(default_factory=dict)  # as in `Usage`
    findings: str = ""  # from the last review that refused the work

    @property
    def unheard(self) -> list[ev.Told]:
        return self.messages[self.heard :]

    @property
    def caveat(self) -> str:
        """What its agent says that it has left undone."""
        return self.last.caveat if self.last else ""


def judges_alike(old: Step, new: Step) -> bool:
    """Whether evidence against a step's work still stands once the step is revised."""
    kept = all(
        set(getattr(old, it)) <= set(getattr(new, it)) for it in ("check", "expect", "accept", "produces")
    )
    return kept and (old.writes, old.returns, old.agent_role) == (new.writes, new.returns, new.agent_role)
