"""Which of the environment's variables are secret."""

import os
import re

from foreplan.core.config import Config
from foreplan.plan.secrets import Secrets

SHORTEST_KEY = 8  # local servers take stand-ins such as "none"
SHORTEST_REAL_KEY = 20  # a shorter one may well be a word, which is no reason to refuse a commit
_PROVIDER_KEY = re.compile(
    r".*_API_KEY|ANTHROPIC_AUTH_TOKEN|CLAUDE_CODE_OAUTH_TOKEN|HEROKU_INFERENCE_KEY"
    r"|(HF|CLOUDFLARE_API|SNOWFLAKE)_TOKEN|AWS_(SECRET_ACCESS_KEY|SESSION_TOKEN|BEARER_TOKEN_BEDROCK)"
)


def secrets_of(config: Config, shortest_key: int = SHORTEST_KEY) -> Secrets:
    """The variables that the project lists, and providers' keys."""
    names = {*filter(_PROVIDER_KEY.fullmatch, os.environ), *(a.api_key_env for a in config.agents.values())}
    names.add(config.temporal.api_key_env if config.temporal else None)
    keys = sorted(name for name in names if name and len(os.environ.get(name, "").strip()) >= shortest_key)
    return Secrets({name: os.environ.get(name, "") for name in (*config.secrets, *keys)})
