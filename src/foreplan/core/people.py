"""The interface between the engine and a person: what they are asked, and what they reply."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import dataclass
from typing import Literal, Protocol

from foreplan.plan.model import Json
from foreplan.plan.plan import Plan


@dataclass(frozen=True, slots=True, kw_only=True)
class Prompt:
    """Something that awaits a person."""

    kind: Literal[
        "plan", "revision", "child", "confirm", "ask", "question", "doubt", "output", "base", "budget"
    ]
    run: str
    id: str  # the step or the question; empty for the run's own plan
    text: str
    args: dict[str, Json] | None = None
    digest: str | None = None  # of the plan, or of the arguments to confirm
    plan: Plan | None = None
    base: Plan | None = None  # what a revision would replace
    expires: float | None = None  # when an `ask` with a timeout takes no more answers
    environment: str | None = None
    approvers: list[str] | None = None  # the only people who may answer, if not anyone
    barred: str | None = None  # who started the run, if they may not


@dataclass(frozen=True, slots=True)
class Decision:
    """A person's reply: yes, no, or the text of an answer."""

    value: bool | str
    by: str = ""
    why: str = ""
    output: Json = None  # what a step gave, for a doubt that is settled as "done" or an unknown output


class Approver(Protocol):
    """Stands in for the person, or reaches one, while the run goes on."""

    async def decide(self, prompt: Prompt) -> Decision | None:
        """Answer a prompt, or give None to leave it open. It is cancelled if someone else answers first."""


def detached(prompt: Prompt) -> Prompt:
    """A copy for a user's code, which could otherwise change the arguments in the plan that will run."""
    return deepcopy(prompt) if prompt.plan else prompt
