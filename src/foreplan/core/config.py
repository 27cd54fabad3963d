"""The shape of foreplan.toml."""

from __future__ import annotations

from typing import Literal

from pydantic import ConfigDict, Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from foreplan.plan.catalogue import Rule
from foreplan.plan.model import Duration, Effect, Part, Role


class AgentConfig(Part):
    use: Literal["claude", "codex", "opencode"] | None = None
    command: tuple[str, ...] = ()
    model: str | None = None
    reasoning: str | None = None
    base_url: str | None = None


class McpConfig(Part):
    command: tuple[str, ...] = ()
    url: str | None = None
    env: dict[str, str] = {}  # noqa: RUF012
    headers: dict[str, str] = {}  # noqa: RUF012
    trust_hints: bool = False
    effects: dict[str, Effect] = {}  # noqa: RUF012


class WorkspaceConfig(Part):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    setup: str | None = None
    copy_: tuple[str, ...] = Field((), validation_alias="copy", serialization_alias="copy")
    check: tuple[str, ...] = ()
    sandbox: bool = False


class Budget(Part):
    """What one run may spend, over all its resumes."""

    replans: NonNegativeInt = 3
    usd: NonNegativeFloat = 20
    tokens: NonNegativeInt = 100_000_000  # bounds models that have no price
    time: Duration = "24h"  # counted only while a step runs


class TemporalConfig(Part):
    address: str
    namespace: str = "default"
    queue: str = "foreplan"


class Config(Part):
    lanes: PositiveInt = 4
    plans_dir: str = "plans"
    tools: tuple[str, ...] = ()
    allow: tuple[str, ...] = ("tool:*", "ask", "run", "role:*")
    auto_approve: Literal["none", "small", "all"] = "none"
    auto_approve_effort: Duration = "2h"
    recheck_every: PositiveInt = 5
    review_every: PositiveInt | None = None
    notify: tuple[str, ...] = ()
    secrets: tuple[str, ...] = ()  # names of environment variables
    roles: dict[Role, str] = {}  # noqa: RUF012
    agents: dict[str, AgentConfig] = {}  # noqa: RUF012
    mcp: dict[str, McpConfig] = {}  # noqa: RUF012
    resources: dict[str, PositiveInt] = {}  # noqa: RUF012
    workspace: WorkspaceConfig = WorkspaceConfig()
    budget: Budget = Budget()
    policy: tuple[Rule, ...] = ()
    temporal: TemporalConfig | None = None
