"""All that the engine needs from the rest of the project."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from foreplan.core.events import AttemptStarted, Event, Pins
from foreplan.core.people import Approver
from foreplan.core.protocols import Attempt, Executor, Outcome, Place, Planner, Recoverer
from foreplan.core.state import Run
from foreplan.journal import Store
from foreplan.plan.catalogue import Catalogue, ToolSpec
from foreplan.plan.model import Role
from foreplan.plan.plan import Plan
from foreplan.plan.secrets import Secrets
from foreplan.settings import Settings

if TYPE_CHECKING:
    from foreplan.tools.toolbox import Toolbox
    from foreplan.workspace.workspace import Workspace

Observer = Callable[[Run, Sequence[Event]], None]  # called after each commit, on the engine's loop


class Unsaved(NamedTuple):
    """How an attempt ended while the journal was lost."""

    intent: AttemptStarted
    outcome: Outcome


class Services(Protocol):
    settings: Settings
    approver: Approver | None
    own_executor: Executor | None
    observers: list[Observer]
    unsaved: dict[str, dict[str, Unsaved]]  # by run and token

    @property
    def journal(self) -> Store: ...
    @property
    def executor(self) -> Executor: ...
    @property
    def remote(self) -> object | None: ...
    @property
    def recoverer(self) -> Recoverer: ...
    @property
    def planner(self) -> Planner: ...
    @property
    def workspace(self) -> Workspace: ...
    @property
    def secrets(self) -> Secrets: ...
    @property
    def toolbox(self) -> Toolbox: ...
    @property
    def catalogue(self) -> Catalogue:
        """Loads tools on demand. That is I/O, so the scheduler never gets this catalogue."""

    def catalogue_of(self, run: Run) -> Catalogue:
        """`catalogue`, with what the run's environment adds."""

    def unrecorded_variables(self, run: Run, digest: str) -> Event | None:
        """The event that records the variables which only this new version names, if any. It reads files."""

    def load(self, plan: Plan, environment: str | None) -> Awaitable[tuple[dict[str, ToolSpec], Pins]]:
        """The tools that a plan needs, and the pins that an approval of it rests on."""

    def judge(self, attempt: Attempt) -> Awaitable[Outcome]:
        """Carry out a phase that follows "act": "stack", "verify", "base", "review" or "land"."""

    def agent_work(self, plans: Iterable[Plan]) -> bool:
        """Whether any of the plans has files written by an agent that is to be confined."""

    def agent_work_on(self, branch: str, but: str | None = None) -> bool:
        """Whether the branch holds a confined agent's work, from shipping or from any run except `but`."""

    def trusted(self, role: Role, owner: str | None) -> bool: ...
    def place(self, folder: Path, marker: str, /, **variables: str) -> Place: ...
