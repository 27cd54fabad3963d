"""What the fields of a `wait` mean."""

from datetime import date, datetime, timedelta
from decimal import Decimal

from pydantic import TypeAdapter

from foreplan.plan import durations, references, values
from foreplan.plan.findings import Subject
from foreplan.plan.model import Json, Step
from foreplan.plan.scalars import read_time
from foreplan.plan.words import clip

LONGEST_NAME = 1000


def end(given: Json, began: float) -> float:
    """When a wait for this duration, or until this time, is over. Raises ValueError."""
    moment = read_time(given) if isinstance(given, str) else given
    if isinstance(moment, datetime) and moment.tzinfo is not None:
        if not 1 < moment.year < 9999:
            raise ValueError(f"{values.text(given)} is too far off")
        return moment.timestamp()
    if isinstance(moment, date):
        raise ValueError(f"{values.text(given)} has no time zone, so it is not one instant")
    try:
        if isinstance(given, str) and given.startswith("P"):  # as JSON spells a duration
            given = TypeAdapter(timedelta).validate_python(given)
        if isinstance(given, timedelta):
            given = max(given.total_seconds(), 0)
        return began + durations.seconds(
            values.text(given) if not isinstance(given, Decimal) else float(given)
        )
    except ValueError:
        raise ValueError(f"{clip(values.dumps(given))} is neither a duration nor a time") from None


def name(given: Json) -> str:
    """A signal's name, once its references are resolved. Raises ValueError."""
    text = "" if given is None or isinstance(given, dict | list) else values.text(given).strip()
    if not text or len(text) > LONGEST_NAME:
        shown = clip(values.dumps(given))
        raise ValueError(
            f"{shown} cannot name a signal, which takes text of 1 to {LONGEST_NAME:,} characters"
        )
    return text


def check(it: Subject, step: Step) -> None:
    try:
        if not references.mentions(step.wait):
            end(step.wait, 0)
    except ValueError as error:
        remedy = "Write a duration such as 90s or 14d, or a time such as 2030-01-31T09:00:00+01:00."
        it.error("wait", "bad-value", f'has an unusable "wait": {error}', remedy)
    if step.timeout is not None:
        it.error(
            "timeout", "misplaced-field", 'has both "wait" and "timeout"', 'Give the time in "wait" alone.'
        )
