"""Between steps' outputs and the text that programs read and write."""

import json

from foreplan.plan.model import Json
from foreplan.plan.values import checked, loads


def output_of(text: str) -> Json:
    """The JSON object or array that the text holds, else the text: "007" is not a number."""
    if text.lstrip().startswith(("{", "[")):
        try:
            return checked(loads(text))
        except ValueError:
            return text
    return text


def text_of(value: Json) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
