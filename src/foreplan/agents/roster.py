"""Which agent serves each role, and why."""

from __future__ import annotations

import os
import shutil
from typing import TYPE_CHECKING

from msgspec import Struct

from foreplan.core.config import AgentConfig, Config
from foreplan.errors import ForeplanError
from foreplan.plan.model import Role
from foreplan.settings.secrets import declared

if TYPE_CHECKING:
    from foreplan.agents.protocol import Agent

CODING_AGENTS = ("claude", "codex", "opencode")
ACP_AGENTS = {"gemini": "--acp", "copilot": "--acp", "qwen": "--acp", "goose": "acp", "kiro-cli": "acp"}
DEFAULT_MODELS = {"ANTHROPIC_API_KEY": "anthropic:claude-sonnet-5-5", "OPENAI_API_KEY": "openai:gpt-6.1-sol"}
NONE = "none"


def installed() -> list[str]:
    """The coding agents on PATH, in order of choice."""
    return [name for name in CODING_AGENTS if shutil.which(name)]


def _outdated(name: str) -> str | None:
    from foreplan.agents import programs

    return programs.outdated(name)


class Choice(Struct, frozen=True):
    name: str
    source: str
    named: bool = True  # by the user, and not by detection


class Roster:
    def __init__(self, config: Config, model: str | None = None) -> None:
        self._config = config
        self._model = model
        self._agents: dict[str, Agent] = {}

    @property
    def names(self) -> list[str]:
        """What an agent step's `owner` may be."""
        detected = [*installed(), *filter(shutil.which, ACP_AGENTS)]
        if (stated := self._stated("executor")) and stated.name == NONE:
            detected = []
        names = dict.fromkeys([*self._config.agents, *self._config.roles.values(), *detected])
        return [name for name in names if name != NONE]

    def agent(self, role: Role, owner: str | None = None) -> Agent:
        if owner is not None and owner not in self.names:
            raise ForeplanError(
                f'the owner "{owner}" is not an agent here (known: {", ".join(self.names) or "none"})\n'
                f"  Add [agents.{owner}] to foreplan.toml, or remove the step's owner."
            )
        choice = self._choose(role) if owner is None else Choice(owner, "the step's owner")
        if choice is None:
            raise ForeplanError(self._absence(role))
        if choice.name not in self._agents:
            self._agents[choice.name] = self._build(choice)
        return self._agents[choice.name]

    def describe(self, role: Role) -> str | None:
        choice = self._choose(role)
        return None if choice is None else f"{choice.name}, from {choice.source}"

    def name(self, role: Role) -> str | None:
        return choice.name if (choice := self._choose(role)) else None

    def turned_off(self, role: Role) -> bool:
        return (stated := self._stated(role)) is not None and stated.name == NONE

    def named(self, role: Role) -> bool:
        choice = self._choose(role)
        return choice is not None and choice.named

    def _choose(self, role: Role) -> Choice | None:
        choice = self._stated(role)
        if choice is not None:
            return None if choice.name == NONE else choice
        if found := next((name for name in installed() if not _outdated(name)), None):
            return Choice(found, "PATH", named=False)
        keys = (key for key in DEFAULT_MODELS if os.environ.get(key))
        return next((Choice(DEFAULT_MODELS[key], key, named=False) for key in keys), None)

    def _stated(self, role: Role) -> Choice | None:
        order: tuple[Role, ...] = (role, "executor", "planner")
        for candidate in order:
            if name := self._config.roles.get(candidate):
                overruled = ", which comes before --model" if self._model not in (None, name) else ""
                return Choice(name, f"roles.{candidate} in foreplan.toml{overruled}")
        if self._model:
            return Choice(self._model, "--model")
        name = os.environ.get("FOREPLAN_MODEL")
        return Choice(name, "FOREPLAN_MODEL") if name else None

    def _absence(self, role: Role) -> str:
        if stated := self._stated(role):
            cause, remedy = f'{stated.source} says "none"', "Name a model or an agent there, or set"
        else:
            old = "; ".join(filter(None, map(_outdated, installed())))
            cause, mend = (
                old or "none was found",
                "Update it" if old else "Install Claude Code, Codex or OpenCode",
            )
            # Never chosen unasked: `goose` and `copilot` are also the names of quite different programs.
            model = next(filter(shutil.which, ACP_AGENTS), "")
            remedy = (
                f"{mend}, set ANTHROPIC_API_KEY or OPENAI_API_KEY, pass {f'--model {model}'.strip()}, or set"
            )
        return f'the {role} needs a model, but {cause}\n  {remedy} {role} = "..." under [roles].'

    def settings(self, name: str) -> AgentConfig | None:
        """What a name in `[roles]` or `owner` stands for."""
        if name in self._config.agents:
            return self._config.agents[name]
        if name in CODING_AGENTS:
            return AgentConfig.model_validate({"use": name})
        if name in ACP_AGENTS:
            return AgentConfig(acp=(name, ACP_AGENTS[name]))
        return AgentConfig(model=name) if ":" in name else None

    def payer(self, role: Role) -> str | None:
        """Who pays for a role's coding agent, in words. None for any other kind of agent."""
        from foreplan.agents import programs

        settings = self.settings(choice.name) if (choice := self._choose(role)) else None
        return programs.payer(settings, declared(self._config)).words if settings and settings.use else None

    def _build(self, choice: Choice) -> Agent:
        name = choice.name
        if (settings := self.settings(name)) is None:
            known = ", ".join(dict.fromkeys([*self._config.agents, *CODING_AGENTS, *ACP_AGENTS, NONE]))
            raise ForeplanError(
                f'"{name}", from {choice.source}, is neither a model nor an agent\n'
                f"  Write a model as PROVIDER:MODEL, or use one of: {known}."
            )

        # Imported late, so that a command that needs no agent starts fast.
        if settings.command:
            from foreplan.agents.command import CommandAgent

            return CommandAgent(name, settings.command, declared(self._config))
        if settings.use:
            from foreplan.agents.coding import CodingAgent

            return CodingAgent(name, settings, declared(self._config), self._config.budget)
        if settings.acp:
            from foreplan.agents.acp.agent import AcpAgent

            return AcpAgent(name, settings, declared(self._config), self._config.budget)
        from foreplan.agents.builtin import BuiltinAgent

        return BuiltinAgent(name, settings, declared(self._config))
