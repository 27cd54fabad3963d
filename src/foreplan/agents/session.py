"""What is common to one session of any agent that is a program: its log, its cost, and its conversation."""

from __future__ import annotations

import json
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from queue import SimpleQueue

from foreplan.agents.faults import Trouble, over_budget
from foreplan.agents.lending import Loan
from foreplan.agents.permissions import Permissions
from foreplan.agents.protocol import Task
from foreplan.core.config import AgentConfig
from foreplan.core.protocols import Usage
from foreplan.plan.model import Json

MAX_LOG_ENTRY = 2000  # characters
AGAIN = (
    "This is a further attempt at the same step. Its brief follows, and replaces the earlier one. "
    "Files may have changed since you last read them."
)


@dataclass
class AgentSession:
    name: str
    settings: AgentConfig
    task: Task
    dollars: float | None  # what it may spend
    loan: Loan | None = None
    subscription: bool = False
    earlier: dict[str, Json] = field(default_factory=dict)  # the conversation that it goes on with

    id: str = ""  # of the conversation, as the agent knows it
    answered: bool = False  # the model has said or done something
    text: str = ""
    trouble: Trouble | None = None
    model: str = ""
    tokens: dict[str, tuple[int, int, int]] = field(default_factory=dict)  # in parts: input, cached, output
    usd: float | None = None

    def __post_init__(self) -> None:
        self.permissions = Permissions(self.name, self.task)
        self.input: SimpleQueue[str | None] = SimpleQueue()  # for its stdin, which None closes
        self.totals: dict[str, Json] = dict(self.earlier.get("totals", {}))
        self._started = time.monotonic()

    def brief(self) -> str:
        return f"{AGAIN}\n\n" * bool(self.earlier) + self.task.brief()

    def send(self, message: dict[str, Json]) -> None:
        self.input.put(json.dumps(message) + "\n")

    def log(self, text: str) -> None:
        if text.strip():
            self.task.trace.log(self.task.trace.redact(text)[:MAX_LOG_ENTRY])

    def since_resuming(self, name: str, total: float) -> float:
        """This session's share of a figure that the agent counts over the whole conversation."""
        before: float = self.earlier.get("totals", {}).get(name, 0)
        self.totals[name] = total
        return total - before if total >= before else total

    def count_all(self, *totals: int) -> None:
        """Take in the whole conversation's tokens: input, cached and output."""
        sent, cached, received = map(int, map(self.since_resuming, ("input", "cached", "output"), totals))
        self.tokens = {"": (sent, cached, received)}

    def cost(self) -> float | None:
        return self.settings.price.of(*self._counts()) if self.settings.price and self.tokens else self.usd

    def keep_to_budget(self) -> None:
        if (usd := self.cost()) and self.dollars is not None and usd >= self.dollars:
            raise over_budget(self.name)

    def report(self, program: str) -> None:
        """Record what it has spent, and how a further attempt can go on."""
        sent, cached, received = self._counts()
        conversation: dict[str, Json] | None = None
        if self.trouble and self.trouble.fault in ("context", "refusal"):
            conversation = {} if self.earlier else None  # it would only end the same way
        elif self.task.conversation is not None and self.id and self.answered:
            conversation = {**_owner(self.name, self.task), "id": self.id, "totals": self.totals}
        if not (self.answered or self.usd or sent or received or conversation is not None):
            return
        usage = Usage(
            role=self.task.role,
            model=":".join(filter(None, (program, self.model or self.settings.model))),
            input_tokens=sent,
            cached_tokens=cached,
            output_tokens=received,
            usd=self.cost(),
            seconds=time.monotonic() - self._started,
            subscription=self.subscription,
            conversation=conversation,
        )
        self.task.trace.spend(usage)

    def failure(self, sign_in: str, secrets: Collection[str]) -> Exception:
        assert self.trouble is not None
        said = self.task.trace.redact(self.trouble.message)[:MAX_LOG_ENTRY] or "it gave no reason"
        withheld = ", and that `secrets` in foreplan.toml does not withhold it" * bool(secrets)
        remedy = f"{sign_in}, or check its key{withheld}."
        if self.task.place.wrapper:
            remedy += (
                "\n  If it works by itself, the sandbox hides its login, as it does a keyring or GH_TOKEN:"
                " name that in [workspace] sandbox_read or sandbox_env."
            )
        return self.trouble.error(self.name, said, remedy)

    def _counts(self) -> tuple[int, int, int]:
        sent, cached, received = map(sum, zip((0, 0, 0), *self.tokens.values(), strict=True))
        return sent, cached, received


def resumable(agent: str, task: Task) -> dict[str, Json]:
    """The conversation to go on with, or {}. One from another folder would be full of wrong paths."""
    earlier = task.conversation or {}
    return earlier if _owner(agent, task).items() <= earlier.items() else {}


def call(name: str, args: Json) -> str:
    """A tool call, for the log."""
    return f"{name} {args if isinstance(args, str) else json.dumps(args, ensure_ascii=False)}"


def _owner(agent: str, task: Task) -> dict[str, Json]:
    return {"agent": agent, "folder": str(task.place.folder)}
