"""How the programs of a plan are confined."""

from dataclasses import dataclass
from typing import Literal

Means = Literal["bubblewrap", "own", "none"]  # "own": each agent's own sandbox


@dataclass(frozen=True)
class Confinement:
    means: Means
    summary: str
    remedy: str = ""  # empty if bubblewrap is in use
    opened: tuple[str, ...] = ()  # what the configuration allows besides, such as "read ~/.aws"
