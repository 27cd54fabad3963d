"""Whether a task was done. Only this reads a task's expected calls and answers."""

import json
import re
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Any

from foreplan import Failed

from .shop import Shop, only_reads

LONGEST_ANSWER = 3000  # characters: a dump of all that was read would hold any figure
_NUMBER = re.compile(r"(?<![\w.])\d+(?:,\d{3})*(?:\.\d+)?(?!\w)")


def wrong_records(shop: Shop, folder: Path, task: dict[str, Any]) -> list[str]:
    """The users and orders that differ from those of a shop which has had the expected calls."""
    right = Shop(folder)
    for action in task["actions"]:
        if hasattr(right, action["name"]) and not only_reads(action["name"]):
            with suppress(Failed):  # some tasks list a call that the shop is meant to refuse
                getattr(right, action["name"])(**action["kwargs"])
    tables = (shop.users, right.users), (shop.orders, right.orders)
    return [id for ours, theirs in tables for id in theirs if ours[id] != theirs[id]]


def missing_answers(output: Any, task: dict[str, Any]) -> list[str]:
    """Numbers count by value, so 10 is not found in 1050, and 54.4 is in 54.40."""
    text = output if isinstance(output, str) else json.dumps(output, ensure_ascii=False)
    text = text.lower() if len(text) <= LONGEST_ANSWER else ""
    numbers = set(map(_value, _NUMBER.findall(text)))
    return [
        wanted
        for wanted in task["outputs"]
        if not (_value(wanted) in numbers if _NUMBER.fullmatch(wanted) else wanted.lower() in text)
    ]


def _value(number: str) -> Decimal:
    return Decimal(number.replace(",", ""))
