"""What Foreplan needs to know of a coding agent: its command line, and how to read its events."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar

from foreplan.agents.session import AgentSession
from foreplan.plan.model import Json


class Dialect(AgentSession, ABC):
    """One session of one program. `read` fills in the fields as events arrive."""

    login: ClassVar[str]  # the command that signs in
    key: ClassVar[str] = ""  # the variable from which it takes a key
    ended = False

    @abstractmethod
    def command(self) -> list[str]: ...

    def env(self) -> dict[str, str]:
        return {}

    def begin(self) -> None:
        """Hand over the brief."""
        self.input.put(self.brief())
        self.input.put(None)

    @abstractmethod
    def read(self, event: dict[str, Json]) -> Iterator[str]:
        """Take in one event, and give what the step's log should say of it."""
