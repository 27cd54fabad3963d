"""Values keep their type and digits, and hash as they always have."""

import dataclasses
import enum
import hashlib
import json
import math
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from pathlib import PurePosixPath
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field, field_serializer
from pydantic_core import to_jsonable_python

from foreplan.core.hashing import fingerprint
from foreplan.plan import references, schemas, values
from foreplan.plan.plan import Plan

PARIS = ZoneInfo("Europe/Paris")
ZONES = st.sampled_from([None, UTC, PARIS, timezone(timedelta(hours=5, minutes=45))])
KEYS = st.sampled_from(["$typed", "$decimal", "$pairs", "$sealed", "$ref", "a"]) | st.text(max_size=3)
PLAIN = st.none() | st.booleans() | st.integers() | st.text(max_size=5) | st.just("NaN")
TYPED = (
    st.decimals(allow_nan=False)
    | st.dates()
    | st.times()
    | st.timedeltas(timedelta(days=-9999), timedelta(days=9999))
    | st.datetimes(datetime(1980, 1, 1), datetime(2100, 1, 1), timezones=ZONES, allow_imaginary=False)
)


def nested(leaves):
    return st.recursive(
        leaves,
        lambda item: st.lists(item, max_size=3) | st.dictionaries(KEYS, item, max_size=3),
        max_leaves=8,
    )


def exactly(value):
    return values.mapped(value, lambda leaf: (type(leaf), str(leaf), getattr(leaf, "tzinfo", None)))


@given(nested(PLAIN | TYPED | st.floats() | st.just(values.Number("1.10"))))
def test_what_is_stored_comes_back_exactly_and_is_strict_json(value):
    stored = values.encode(value)
    json.loads(stored, parse_constant=pytest.fail)
    assert exactly(values.decode(stored)) == exactly(value)


def test_stored_json_that_looks_like_a_tag_is_data():
    body = '{"step":"a","output":{"$typed":{"$decimal":"1"}}}'
    assert values.decode(body) == json.loads(body)
    assert values.encode(json.loads(body)) == body


def test_the_repeated_hour_keeps_its_instant_and_zone():
    second = datetime(2026, 10, 25, 2, 30, tzinfo=PARIS, fold=1)
    back = values.decode(values.encode(second))
    assert (back.tzinfo, back.timestamp()) == (PARIS, second.timestamp())


def hashed_as_plain_json(*parts):
    text = json.dumps(parts, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:32]


@given(nested(PLAIN | TYPED | st.floats(allow_nan=False, allow_infinity=False)))
def test_a_typed_value_is_shown_and_hashed_as_its_json_form(value):
    assert values.public(value) == to_jsonable_python(value)
    assert fingerprint("é", value) == hashed_as_plain_json("é", to_jsonable_python(value))
    assert values.dumps(value, indent=2) == json.dumps(
        to_jsonable_python(value), indent=2, ensure_ascii=False
    )


@pytest.mark.parametrize("written", ["12.50", "12.00", "0.00005", "5e-05", "1E3", "-0.0", "1e22", "0.10"])
def test_a_number_that_a_float_holds_hashes_as_that_float(written):
    assert fingerprint(values.loads(f"[{written}]")) == hashed_as_plain_json([float(written)])


def test_one_amount_names_one_run_and_far_digits_count():
    def named(written):
        return fingerprint({"amount": values.convert(written, "number")})

    assert named("12.50") == named(Decimal("12.500")) == named(12.5) == hashed_as_plain_json({"amount": 12.5})
    assert named("12.00") == named(12.0) == named("1.2e1") == hashed_as_plain_json({"amount": 12})
    long = "0.1234567890123456789012345678901234567"
    assert named(f"{long}1") == named(f"{long}10") != named(f"{long}2")


@pytest.mark.parametrize(
    ("written", "text", "public"),
    [
        ("1.10", "1.10", 1.1),
        ("0.5", "0.5", 0.5),
        ("0.00005", "0.00005", 0.00005),
        ("5e-5", "0.00005", 0.00005),
        ("1e21", "1000000000000000000000", 1e21),
        ("1.123456789012345678", "1.123456789012345678", values.Number("1.123456789012345678")),
        ("89014103211118510721", "89014103211118510721", 89014103211118510721),
    ],
)
def test_a_written_number_keeps_its_digits(written, text, public):
    value = values.loads(written)
    names = {"steps": {"a": [value]}}
    assert references.resolve("{{ steps.a[0] }} of {{ steps.a }}", names) == f"{text} of [{text}]"
    assert exactly(values.public(value)) == exactly(public)


def test_a_number_too_long_to_spell_is_refused():
    for written in ("1e999999999", "1e-999999999", "1e" + "9" * 30):
        with pytest.raises(ValueError, match="more than 4,300 digits"):
            values.loads(written)


def test_infinity_is_kept_and_never_written_as_null():
    assert values.of({"worst": math.inf}) == values.public({"worst": math.inf}) == {"worst": math.inf}
    assert values.dumps([math.inf, math.nan]) == '["Infinity", "NaN"]'
    assert values.text(Decimal("1E+3")) == "1000"


class Colour(enum.Enum):
    RED = "red"


class Invoice(BaseModel):
    total: Decimal = Field(serialization_alias="sum")
    due: date
    sent: date
    worst: float
    id: UUID

    @field_serializer("sent", when_used="json")
    def _british(self, sent):
        return f"{sent:%d/%m/%Y}"


@dataclasses.dataclass
class Row:
    invoice: Invoice
    rest: object


class Count:
    def __index__(self):
        return 3


def test_objects_become_values_with_amounts_and_times_typed():
    day = date(2027, 1, 2)
    invoice = Invoice(total="950.00", due=day, sent=day, worst=math.inf, id=UUID(int=1))
    rest = {7: (Colour.RED, {Decimal("1.0")}, Count(), PurePosixPath("a/b"), time(9), iter([day]))}
    assert exactly(values.of(Row(invoice, rest))) == exactly(
        {
            "invoice": {
                "sum": Decimal("950.00"),
                "due": day,
                "sent": "02/01/2027",
                "worst": math.inf,
                "id": str(UUID(int=1)),
            },
            "rest": {"7": ["red", [Decimal("1.0")], 3, "a/b", time(9), [day]]},
        }
    )


def test_a_part_with_no_form_is_named_and_the_rest_survives():
    result = {"id": 7, "rows": [{"client": object()}], "name": "Jos\udce9", "keys": {1: "a", "1": "b"}}
    result["self"] = result
    with pytest.raises(ValueError, match=r"^rows\[0\]\.client: object is not data"):
        values.of(result)
    lost = []
    assert values.of(result, lost)["id"] == 7
    assert [problem.split(":")[0] for problem in lost] == ["rows[0].client", "name", "keys", "self"]


def planned(action, number, default="1"):
    inputs = f"## Inputs\n- n: x\n  - type: number\n  - default: {default}\n"
    return Plan.from_markdown(f'# P\n{inputs}## Steps\n### a\n- {action}\n- args: `{{"N": {number}}}`\n')


def test_a_plan_keeps_its_digits_and_its_digest_follows_its_meaning():
    tool, command = "tool: pay", "run: `pay`"
    assert planned(tool, "12.50", "3.00").digest == planned(tool, "12.5", "3").digest
    assert planned(command, "0.00005", "2.50").digest == planned(command, "5e-05", "2.5").digest
    assert planned(command, "1.10").digest != planned(command, "1.1").digest
    assert planned(tool, "0.1000000000000000001").digest != planned(tool, "0.1").digest
    assert planned(tool, "1", "0.1000000000000000001").digest != planned(tool, "1", "0.1").digest
    plan = planned(command, "1.10", "3.00")
    for again in (Plan.from_markdown(plan.to_markdown()), Plan.model_validate(values.loads(plan.text))):
        assert (again.text, again.digest) == (plan.text, plan.digest)
    assert '"N":1.10' in plan.text and '"N": 1.1}' in json.dumps(plan.to_dict())


@pytest.mark.parametrize(
    ("schema", "value", "fits"),
    [
        ({"type": "number", "maximum": 950}, Decimal("950.00"), True),
        ({"maximum": 950}, Decimal("9000.00"), False),
        ({"type": "string", "pattern": r"\.00$"}, Decimal("950.00"), True),
        ({"enum": ["950.00"]}, Decimal("950.00"), True),
        ({"type": "string"}, values.Number("1.10"), False),
        ({"maximum": 0.1}, values.Number("0.1000000000000000001"), False),
        ({"multipleOf": 0.01}, 19.99, True),
        ({"multipleOf": values.Number("0.010")}, 19.999, False),
        ({"type": "integer"}, values.Number("3.00"), True),
        ({"type": "string", "format": "date"}, date(2027, 1, 2), True),
        ({"type": "number"}, date(2027, 1, 2), False),
    ],
)
def test_schemas_judge_typed_values_exactly(schema, value, fits):
    assert (schemas.mismatch({"items": schema}, [value]) is None) == fits
