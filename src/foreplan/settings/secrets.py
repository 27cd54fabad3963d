"""The values that must never be stored or sent to a model."""

import json
import os
import re
from collections.abc import Callable

from foreplan.core.config import Config

REDACTED = "[redacted]"
_PROVIDER_KEY = re.compile(
    r".*_API_KEY|ANTHROPIC_AUTH_TOKEN|CLAUDE_CODE_OAUTH_TOKEN|HEROKU_INFERENCE_KEY"
    r"|(HF|CLOUDFLARE_API|SNOWFLAKE)_TOKEN|AWS_(SECRET_ACCESS_KEY|SESSION_TOKEN|BEARER_TOKEN_BEDROCK)"
)


def redactor(config: Config) -> Callable[[str], str] | None:
    """A function that takes the secrets out of a text, or None if there are none."""
    if not (values := _values(config)):
        return None
    pattern = re.compile("|".join(map(re.escape, [REDACTED, *values])))  # redacting twice changes nothing
    return lambda text: pattern.sub(REDACTED, text)


def _values(config: Config) -> list[str]:
    """In each form that they may take, longest first."""
    values = {os.environ.get(name, "").strip() for name in config.secrets}
    names = {*filter(_PROVIDER_KEY.fullmatch, os.environ), *(a.api_key_env for a in config.agents.values())}
    names.add(config.temporal.api_key_env if config.temporal else None)
    keys = (os.environ.get(name, "").strip() for name in names if name)
    values.update(key for key in keys if len(key) >= 8)  # local servers take stand-ins such as "none"
    # Output arrives line by line, so each line of a private key is a secret too.
    values.update([line for value in values for line in map(str.strip, value.splitlines()) if len(line) >= 8])
    values.update([json.dumps(value, ensure_ascii=form)[1:-1] for value in values for form in (True, False)])
    return sorted(values - {""}, key=lambda value: (-len(value), value))
