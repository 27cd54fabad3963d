"""The one model of the data that passes between inputs, steps, conditions, policies and the journal.

A value is None, a bool, int, float, str, Decimal, date, datetime, time or timedelta, or a list or
str-keyed dict of values. In a run's state, one that holds a secret is `Sealed`.

| In                                     | Out                                                       |
| `loads`: JSON text                     | `public`: for programs, in JSON's types where none is lost |
| `convert`: an input, in its given type | `text`, `dumps`: as text or JSON text, with every digit    |
| `of`: any Python object                | `canonical`: one spelling for equal data, to be hashed     |
| `decode`: what `encode` wrote          | `encode`: lossless, for the journal and other machines     |
"""

from foreplan.plan.values.kinds import (
    DESCRIBED,
    MAX_DEPTH,
    REDACTED,
    WITHHELD,
    Number,
    Sealed,
    SecretReference,
    TooDeep,
    Whole,
    is_plain,
    mapped,
)
from foreplan.plan.values.objects import of
from foreplan.plan.values.reading import checked, convert, loads
from foreplan.plan.values.storing import copy, decode, encode
from foreplan.plan.values.writing import canonical, dumps, public, public_copy, text

__all__ = [
    "DESCRIBED",
    "MAX_DEPTH",
    "REDACTED",
    "WITHHELD",
    "Number",
    "Sealed",
    "SecretReference",
    "TooDeep",
    "Whole",
    "canonical",
    "checked",
    "convert",
    "copy",
    "decode",
    "dumps",
    "encode",
    "is_plain",
    "loads",
    "mapped",
    "of",
    "public",
    "public_copy",
    "text",
]
