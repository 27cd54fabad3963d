"""Converts between steps' outputs and the text that programs read and write."""

import json

from foreplan.plan.model import Json
from foreplan.plan.values import MAX_DEPTH, TooDeep, checked, loads
from foreplan.plan.values import text as text_of

__all__ = ["output_of", "text_of"]


def output_of(text: str) -> Json:
    """The JSON object or array that the text holds, else the text: "007" is not a number."""
    if text.lstrip().startswith(("{", "[")):
        try:
            return checked(loads(text))
        except TooDeep:  # the text may be too deep even to parse, so give the engine a stand-in to refuse
            return json.loads("[" * (MAX_DEPTH + 1) + "]" * (MAX_DEPTH + 1))
        except ValueError:
            return text
    return text
