"""The shape of foreplan.toml."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    TypeAdapter,
    field_validator,
    model_validator,
)

from foreplan.plan.catalogue import Rule
from foreplan.plan.durations import seconds
from foreplan.plan.kinds import Effect
from foreplan.plan.model import ALLOW_ALL, Duration, Json, Part, Role


class Price(Part):
    """Dollars for a million tokens."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cached: NonNegativeFloat | None = None  # by default, as for input

    def of(self, sent: int, cached: int, received: int) -> float:
        """`sent` includes the cached tokens."""
        reread = self.input if self.cached is None else self.cached
        return ((sent - cached) * self.input + cached * reread + received * self.output) / 1e6


class AgentConfig(Part):
    use: Literal["claude", "codex", "opencode"] | None = None
    command: tuple[str, ...] = ()
    acp: tuple[str, ...] = ()
    model: str | None = None
    reasoning: str | None = None
    base_url: str | None = None
    api_key_env: str | None = None  # the variable that holds the key
    price: Price | None = None

    @property
    def own_server(self) -> bool:
        """Whether the user serves the model, which may then be a small one."""
        return self.base_url is not None or (self.model or "").startswith("ollama:")

    @model_validator(mode="after")
    def _one_kind(self) -> AgentConfig:
        given = {name for name, value in self if value}
        kind = next((name for name in ("command", "acp", "use", "model") if name in given), None)
        if kind is None:
            raise ValueError("an agent needs one of model, use, acp and command")
        coding = {"use", "model", "reasoning", "price", *(["api_key_env"] * (self.use != "opencode"))}
        allowed = {"command": {"command"}, "acp": {"acp", "price"}, "use": coding}.get(kind, given)
        if extra := sorted(given - allowed):
            raise ValueError(f"{' and '.join(extra)} cannot go with {kind}; set it in the program itself")
        levels = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
        if kind == "model" and self.reasoning not in (None, *levels):
            raise ValueError(f"reasoning must be one of {', '.join(levels)}")
        if self.use == "opencode" and self.reasoning and not self.model:
            raise ValueError("OpenCode takes reasoning only together with a model")
        if self.base_url is not None and not self.base_url.startswith(("http://", "https://")):
            raise ValueError("base_url must start with http:// or https://")
        return self


class McpUndo(Part):
    """A call of another of the server's tools."""

    tool: str
    args: dict[str, Json] = {}  # noqa: RUF012


class McpProbe(McpUndo):
    # `found` and `absent` are conditions on the reply. Exactly one must hold, or the probe cannot tell.
    found: str
    absent: str
    output: Json = None  # what the call returned, where the reply shows that
    settle: Duration = "10s"  # how long a call may still be under way at the server


class McpTool(Part):
    probe: McpProbe | None = None
    undo: McpUndo | None = None
    key: str | None = None  # the argument that takes the call's idempotency key


class McpConfig(Part):
    command: tuple[str, ...] = ()
    url: str | None = None
    env: dict[str, str] = {}  # noqa: RUF012
    headers: dict[str, str] = {}  # noqa: RUF012
    trust_hints: bool = False
    effects: dict[str, Effect] = {}  # noqa: RUF012
    tools: dict[str, McpTool] = {}  # noqa: RUF012


def _whole_as_text(value: object) -> object:
    return str(value) if type(value) is int else value  # as in PGPORT = 5432


class EnvironmentConfig(Part):
    """One place where plans can run, such as staging."""

    variables: dict[str, Annotated[str, BeforeValidator(_whole_as_text)]] = {}  # noqa: RUF012
    confirm: bool = False  # every irreversible step is gated
    after: str | None = None  # where a plan must have finished before it starts here


def resource_in(environment: str | None, name: str) -> str:
    """Each environment has its own copy of a resource."""
    return f"{name}@{environment}" if environment else name


def _sandbox(value: object) -> object:
    try:
        return (
            value if value == "auto" or isinstance(value, bool) else TypeAdapter(bool).validate_python(value)
        )
    except ValueError:
        raise ValueError('the choices are "auto", true and false') from None


class WorkspaceConfig(Part):
    model_config = ConfigDict(serialize_by_alias=True)

    setup: str | None = None
    copy_: tuple[str, ...] = Field(default=(), validation_alias="copy", serialization_alias="copy")
    check: tuple[str, ...] = ()
    sandbox: Annotated[bool | Literal["auto"], BeforeValidator(_sandbox)] = "auto"
    # What confined programs get besides: paths, and variables that hold credentials.
    sandbox_read: tuple[str, ...] = ()
    sandbox_write: tuple[str, ...] = ()
    sandbox_env: tuple[str, ...] = ()

    @field_validator("sandbox_read", "sandbox_write")
    @classmethod
    def _paths(cls, paths: tuple[str, ...]) -> tuple[str, ...]:
        if any(not path or set(path) & set("*$\0") for path in paths):
            raise ValueError('each must be a plain path, with no pattern or variable, like "~/.aws"')
        return paths

    @field_validator("sandbox_env")
    @classmethod
    def _names(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if not all(map(str.isidentifier, names)):
            raise ValueError('each must be the name of a variable, like "GH_TOKEN"')
        return names


class Budget(Part):
    """What one run may spend, over all its resumes."""

    replans: NonNegativeInt = 3
    usd: NonNegativeFloat = 20
    tokens: NonNegativeInt = 100_000_000
    time: Duration = "24h"  # counted only while a step runs

    @property
    def counts_estimates(self) -> bool:
        """Nobody is billed for what a subscription covers, so only a `usd` that is set counts it."""
        return "usd" in self.model_fields_set


class TemporalConfig(Part):
    address: str
    namespace: str = "default"
    queue: str = "foreplan"
    remote: str | None = None  # the git remote through which commits travel
    lease: Duration = "30s"  # how long an attempt may go on without reaching the server
    tls: bool | None = None  # by default, on if there is a key or a certificate
    tls_ca: str | None = None
    tls_cert: str | None = None
    tls_key: str | None = None
    api_key_env: str | None = None

    @model_validator(mode="after")
    def _usable(self) -> TemporalConfig:
        host, _, port = self.address.rpartition(":")
        if self.address != "?" and not (host and "/" not in host and port.isdigit()):  # "?": it is missing
            raise ValueError('address must be HOST:PORT, like "127.0.0.1:7233"')
        if not (self.namespace and self.queue):
            raise ValueError("namespace and queue cannot be empty")
        if seconds(self.lease) < 5:
            raise ValueError('lease must be "5s" or more')
        if bool(self.tls_cert) != bool(self.tls_key):
            raise ValueError("tls_cert and tls_key go together")
        if self.tls is False and (self.tls_ca or self.tls_cert):
            raise ValueError("certificates cannot go with tls = false")
        if self.api_key_env is not None and not self.api_key_env.isidentifier():
            raise ValueError("api_key_env takes the name of an environment variable")
        return self


class ApprovalConfig(Part):
    """Who may approve plans, their revisions and child plans."""

    approvers: tuple[str, ...] = ()
    not_starter: bool = False


class Config(Part):
    lanes: PositiveInt = 4
    plans_dir: str = "plans"
    tools: tuple[str, ...] = ()
    allow: tuple[str, ...] = ALLOW_ALL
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
    environments: dict[str, EnvironmentConfig] = {}  # noqa: RUF012
    workspace: WorkspaceConfig = WorkspaceConfig.model_construct()  # builds no validator on import
    budget: Budget = Budget.model_construct()
    groups: dict[str, tuple[str, ...]] = {}  # noqa: RUF012
    approval: ApprovalConfig = ApprovalConfig.model_construct()
    policy: tuple[Rule, ...] = ()
    temporal: TemporalConfig | None = None
    journal: str | None = None  # a Postgres URL
    lease: Duration = "30s"  # how long a silent process keeps its runs in a Postgres journal

    @property
    def lease_seconds(self) -> float:
        return seconds(self.lease)

    @property
    def capacities(self) -> dict[str, int]:
        """Of the resources, in each environment and in none."""
        places = (None, *self.environments)
        return {resource_in(at, name): size for at in places for name, size in self.resources.items()}
