"""Which of the environment's variables are secret."""

import os
import re

from foreplan.core.config import Config
from foreplan.plan.secrets import Secrets
from foreplan.settings import journal
from foreplan.settings.environments import secret_references

SHORTEST_KEY = 8  # local servers take stand-ins such as "none"
SHORTEST_REAL_KEY = 20  # a shorter one may well be a word, which is no reason to refuse a commit
_PROVIDER_KEY = re.compile(
    r".*_API_KEY|ANTHROPIC_AUTH_TOKEN|CLAUDE_CODE_OAUTH_TOKEN|HEROKU_INFERENCE_KEY"
    r"|(HF|CLOUDFLARE_API|SNOWFLAKE)_TOKEN|AWS_(SECRET_ACCESS_KEY|SESSION_TOKEN|BEARER_TOKEN_BEDROCK)"
    r"|(GH|GITHUB)(_ENTERPRISE)?_TOKEN|(GITEA|FORGEJO)_TOKEN"
)


def declared(config: Config) -> tuple[str, ...]:
    """The variables that the project lists as secret, and those that its environments take values from."""
    values = (value for table in config.environments.values() for value in table.variables.values())
    referenced = (name for value in values for name in secret_references(value))
    return (*config.secrets, *referenced, *journal.passwords(config))


def is_secret(config: Config, name: str) -> bool:
    return name in declared(config) or bool(_PROVIDER_KEY.fullmatch(name))


def secrets_of(config: Config, shortest_key: int = SHORTEST_KEY) -> Secrets:
    """The variables that the project declares, and providers' keys."""
    names = {*filter(_PROVIDER_KEY.fullmatch, os.environ), *(a.api_key_env for a in config.agents.values())}
    names.add(config.temporal.api_key_env if config.temporal else None)
    keys = sorted(name for name in names if name and len(os.environ.get(name, "").strip()) >= shortest_key)
    written = {
        f"environments.{environment}.variables.{name}": value
        for environment, table in config.environments.items()
        for name, value in table.variables.items()
        if name in config.secrets and "${" not in value
    }
    return Secrets({name: os.environ.get(name, "") for name in (*declared(config), *keys)} | written)
