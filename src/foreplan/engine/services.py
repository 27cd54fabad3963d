"""All that the engine needs from the rest of the project."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from foreplan.core.events import Event
from foreplan.core.protocols import Approver, Attempt, Executor, Outcome, Place, Planner, Recoverer
from foreplan.core.state import Run
from foreplan.journal import Store
from foreplan.plan.model import Role
from foreplan.settings import Settings

if TYPE_CHECKING:
    from foreplan.workspace import Workspace

Observer = Callable[[Run, Sequence[Event]], None]  # called after each commit, on the engine's loop


class Services(Protocol):
    settings: Settings
    approver: Approver | None
    observers: list[Observer]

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
    def redact(self) -> Callable[[str], str] | None: ...
    def verify(self, attempt: Attempt) -> Awaitable[Outcome]: ...
    def trusted(self, role: Role, owner: str | None) -> bool: ...
    def place(self, folder: Path, marker: str, **variables: str) -> Place: ...
