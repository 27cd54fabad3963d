"""The period that a recurring run belongs to, by the local clock."""

import time
from datetime import UTC, datetime, timedelta
from typing import Literal, TypeAlias, get_args

from msgspec import Struct

from foreplan.errors import ForeplanError

Every: TypeAlias = Literal["hour", "day", "week", "month"]
now = time.time


class Period(Struct, frozen=True):
    every: Every
    name: str  # as it stands in a run's id
    start: float  # in seconds since the epoch
    end: float
    at: float  # when its run was asked for


def period_at(every: Every, at: float) -> Period:
    """The period that holds the time `at`.

    It goes by the local clock, as cron does. In UTC, a clock change could put two nights' runs on one date.
    """
    if every not in get_args(Every):
        raise ForeplanError(f'every is "hour", "day", "week" or "month", not {every!r}')
    now = datetime.fromtimestamp(int(at))
    if every == "hour":  # named in UTC, since a local hour comes twice when the clocks go back
        start = int(at) - now.minute * 60 - now.second
        return Period(every, f"{datetime.fromtimestamp(start, UTC):%Y-%m-%dT%H%MZ}", start, start + 3600, at)
    first = datetime(now.year, now.month, now.day)
    if every == "day":
        name, following = f"{first:%Y-%m-%d}", first + timedelta(days=1)
    elif every == "week":
        first -= timedelta(days=first.weekday())
        name, following = f"{first:%G-W%V}", first + timedelta(days=7)
    else:  # the M tells January's tenth run (2030-M01-10) from the day 2030-01-10
        first = first.replace(day=1)
        name, following = f"{first:%Y-M%m}", (first + timedelta(days=31)).replace(day=1)
    return Period(every, name, first.timestamp(), following.timestamp(), at)
