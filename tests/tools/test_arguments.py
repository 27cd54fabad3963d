"""Validators and defaults are applied once, and every later use gets that result."""

import asyncio
import dataclasses
import enum
import os
import subprocess
import sys
import threading
from collections import OrderedDict, deque
from collections.abc import Iterable, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from ipaddress import IPv4Address
from pathlib import Path
from re import Pattern
from typing import Annotated, Any, Generic, Literal, NamedTuple, TypeVar
from uuid import UUID, uuid4
from zoneinfo import ZoneInfo

import pytest
from pydantic import (
    AfterValidator,
    AliasChoices,
    Base64Bytes,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    HttpUrl,
    Json,
    PrivateAttr,
    RootModel,
    SecretStr,
    StrictInt,
    TypeAdapter,
    field_serializer,
    field_validator,
    model_validator,
)
from support.attempts import attempt, executor
from typing_extensions import TypedDict

from foreplan.core.config import Config
from foreplan.errors import Failed
from foreplan.plan import values
from foreplan.tools.define import tool
from foreplan.tools.toolbox import Toolbox

T = TypeVar("T")
Cents = Annotated[int, Field(le=100), AfterValidator(lambda euros: euros * 100)]


def toolbox(folder, function):
    return Toolbox(folder, Config(), [tool(function, name="t")])


def prepare(folder, function, **args):
    """As it comes back from the journal."""
    prepared = asyncio.run(toolbox(folder, function).prepare("t", args))
    return values.decode(values.encode(list(prepared)))


def carry_out(folder, made, args, form, **fields):
    call = attempt(folder, {"tool": "t"}, args=args, form=form, **fields)
    return asyncio.run(executor(folder, made).execute(call))


def through(folder, hint, given):
    """What is shown of one argument, and what the tool gets."""
    got = []

    def t(it):
        got.append(it)

    t.__annotations__["it"] = hint
    args, form = prepare(folder, t, it=given)
    assert carry_out(folder, tool(t), args, form).result == "ok"
    assert carry_out(folder, tool(t), {"it": given}, None).result == "ok"
    assert type(got[0]) is type(got[1])
    return args["it"], got[0]


class Colour(enum.Enum):
    RED = "red"


class Access(enum.IntFlag):
    READ = 1
    WRITE = 2


class Point(NamedTuple):
    x: Cents
    y: int = 2


class Row(TypedDict):
    cost: Cents


class Box(BaseModel, Generic[T]):
    held: T


class Tree(BaseModel):
    cost: Cents
    kids: list["Tree"] = []


class Aliased(BaseModel):
    model_config = ConfigDict(extra="allow", frozen=True)
    payee_id: str = Field(alias="payeeId")
    note: str = Field("", validation_alias=AliasChoices("memo", "note"), serialization_alias="n")
    internal: int = Field(3, exclude=True)

    @field_serializer("payee_id")
    def masked(self, value):
        return "***"


class Cat(BaseModel):
    name: str

    @field_validator("name")
    @classmethod
    def feline(cls, name):
        assert name == "Tom"
        return name


class Dog(BaseModel):
    name: str


class Puppy(Dog):
    age: int = 0


@dataclasses.dataclass(frozen=True, slots=True)
class Line:
    euros: int
    cents: int = dataclasses.field(init=False, default=0)

    def __post_init__(self):
        object.__setattr__(self, "cents", self.euros * 100)
        object.__setattr__(self, "euros", 0)


class Totalled(BaseModel):
    parts: list[int]
    _total: Decimal = PrivateAttr(Decimal(0))

    def model_post_init(self, context):
        self._total = Decimal(sum(self.parts))
        self.parts.append(1)


@pytest.mark.parametrize(
    ("hint", "given", "shown"),
    [
        (Cents, 7, 700),
        (dict[str, list[Cents]], {"a": [7]}, {"a": [700]}),
        (Row, {"cost": 7}, {"cost": 700}),
        (Point, [7], [700, 2]),
        (Box[Cents], {"held": 7}, {"held": 700}),
        (Tree, {"cost": 1, "kids": [{"cost": 2}]}, {"cost": 100, "kids": [{"cost": 200, "kids": []}]}),
        (RootModel[list[Cents]], [7], [700]),
        (
            Aliased,
            {"payeeId": "p", "note": "n", "x": 1},
            {"payeeId": "p", "memo": "n", "internal": 3, "x": 1},
        ),
        (Cat | Dog, {"name": "Rex"}, {"name": "Rex"}),
        (
            Annotated[Dog, AfterValidator(lambda dog: Puppy(name=dog.name))],
            {"name": "a"},
            {"name": "a", "age": 0},
        ),
        (Line, {"euros": 7}, {"euros": 0, "cents": 700}),
        (Totalled, {"parts": [3, 4]}, {"parts": [3, 4, 1]}),
        (Colour, "red", "red"),
        (Access, 3, 3),
        (Literal[Colour.RED] | Colour, "red", "red"),
        (set[str], ["b", "a", "b"], ["a", "b"]),
        (frozenset[tuple[int, Colour]], [[1, "red"]], [[1, "red"]]),
        (tuple[Cents, ...], [7], [700]),
        (deque[int], [1], [1]),
        (Sequence[Cents], [7], [700]),
        (dict[int, date], {"7": "2027-01-04"}, {"7": date(2027, 1, 4)}),
        (OrderedDict[Colour, int], {"red": 1}, {"red": 1}),
        (Path, "a//b", "a/b"),
        (bytes, "Zoë", "Zoë"),
        (Base64Bytes, "/w==", "/w=="),
        (SecretStr, "given", "given"),
        (UUID, "0" * 32, "00000000-0000-0000-0000-000000000000"),
        (HttpUrl, "https://example.com", "https://example.com/"),
        (IPv4Address, "192.0.2.1", "192.0.2.1"),
        (Fraction, "1/3", "1/3"),
        (Pattern, "a+", "a+"),
        (timedelta, "PT90S", timedelta(seconds=90)),
        (time, "09:30", time(9, 30)),
        (Json[dict[str, int]], '{"a": 1}', {"a": 1}),
        (Annotated[str, AfterValidator(Decimal)], "1.10", Decimal("1.10")),
    ],
    ids=lambda part: "" if isinstance(part, dict | list) else None,
)
def test_the_tool_gets_what_one_validation_gives(tmp_path, hint, given, shown):
    expected = TypeAdapter(hint).validate_python(given)
    seen, got = through(tmp_path, hint, given)
    assert seen == shown
    assert got == expected and type(got) is type(expected)
    assert isinstance(got, set) or repr(got) == repr(expected)
    if isinstance(got, BaseModel):
        assert got.model_fields_set == expected.model_fields_set
        assert got.model_copy().model_dump() == expected.model_dump()


def test_an_iterable_is_shown_and_still_arrives(tmp_path):
    seen, got = through(tmp_path, Iterable[Cents], [1, 2])
    assert seen == list(got) == [100, 200]


def test_fields_that_the_plan_left_out_stay_unset(tmp_path):
    class Patch(BaseModel):
        name: str | None = None
        phone: str | None = None
        email: str | None = None

    seen, got = through(tmp_path, Patch, {"name": "Ann", "phone": None})
    assert seen == {"name": "Ann", "phone": None, "email": None}
    assert got.model_dump(exclude_unset=True) == {"name": "Ann", "phone": None}


@pytest.mark.parametrize("is_async", [False, True])
def test_tool_probe_and_undo_share_one_validation(tmp_path, is_async):
    ran, got = [], []

    class Order(BaseModel):
        cents: Cents
        ref: UUID = Field(default_factory=lambda: ran.append("factory") or uuid4())

        @model_validator(mode="after")
        def noted(self):
            ran.append((os.getcwd(), threading.current_thread() is threading.main_thread()))
            return self

    def sync(order: Order, key: str = Field(default_factory=lambda: uuid4().hex), days: tuple = (1, 2)):
        got.append((order, key, days))
        return 1

    async def coroutine(
        order: Order, key: str = Field(default_factory=lambda: uuid4().hex), days: tuple = (1, 2)
    ):
        return sync(order, key, days)

    function = coroutine if is_async else sync
    args, form = prepare(tmp_path, function, order={"cents": 7})
    for phase in ("act", "probe", "undo"):
        made = tool(function, name="t", probe=function, undo=function)
        assert carry_out(tmp_path, made, args, form, phase=phase).result == "ok"
    assert ran == ["factory", (str(tmp_path), False)]
    assert got == [(Order.model_construct(**got[0][0].__dict__), args["key"], (1, 2))] * 3
    assert args["order"] == {"cents": 700, "ref": str(got[0][0].ref)} and args["days"] == [1, 2]


def test_defaults_with_no_value_form_reach_the_tool_and_not_the_journal(tmp_path):
    lock, calls, got = threading.Lock(), [], []

    class Request(BaseModel):
        cents: Cents
        ref: UUID = Field(default_factory=uuid4)
        session: Any = Field(default_factory=threading.Event)
        key: SecretStr = Field(default_factory=lambda: SecretStr("hush"))

    def t(request: Request, client=lock, token: SecretStr = SecretStr("hush"), log: list = calls):  # noqa: B008
        log.append("called")
        got.extend([request, client, token])

    args, form = prepare(tmp_path, t, request={"cents": 7})
    assert carry_out(tmp_path, tool(t), args, form).result == "ok"
    request, client, token = got
    assert args == {"request": {"cents": 700, "ref": str(request.ref)}, "log": []} and "hush" not in str(form)
    assert request.cents == 700 and isinstance(request.session, threading.Event) and client is lock
    assert request.key.get_secret_value() == token.get_secret_value() == "hush" and calls == ["called"]


def test_a_default_that_has_changed_since_is_the_journalled_one(tmp_path):
    def version(day):
        return lambda on=day: on

    args, form = prepare(tmp_path, version([date(2027, 1, 4)]))
    later = tool(version([date(2027, 1, 5)]), name="t")
    assert carry_out(tmp_path, later, args, form).output == [date(2027, 1, 4)]


def test_an_object_that_a_validator_looks_up_arrives_as_it_was_or_not_at_all(tmp_path):
    @dataclasses.dataclass
    class Account:
        number: int

    accounts, vault, got = {"florist": Account(5521)}, {"prod": "hush"}, []

    def t(
        to: Annotated[str, AfterValidator(accounts.get)],
        key: Annotated[SecretStr, BeforeValidator(vault.get)],
        cents: Cents,
    ):
        got.append((to, key.get_secret_value(), cents))

    args, form = prepare(tmp_path, t, to="florist", key="prod", cents=7)
    assert args == {"to": {"number": 5521}, "key": "prod", "cents": 700} and "hush" not in str(form)
    assert carry_out(tmp_path, tool(t), args, form).result == "ok"
    accounts["florist"] = Account(9999)
    refused = carry_out(tmp_path, tool(t), args, form)
    assert refused.result == "failed" and "another Account" in refused.reason
    assert got == [(Account(5521), "hush", 700)]


class Plain(BaseModel):
    colour: Colour = Colour.RED
    tags: list[str] = Field(default_factory=list)
    amount: Decimal = Field(Decimal("1.10"), gt=0)


class Fresh(BaseModel):
    ref: UUID = Field(default_factory=uuid4)


@pytest.mark.parametrize(
    ("hint", "default", "inline"),
    [
        (int, 1, True),
        (list[Plain] | None, None, True),
        (tuple[str, ...], ("a",), True),
        (datetime, datetime(2027, 1, 4), False),  # it may be the time of import
        *((hint, None, False) for hint in (Cents, list[Fresh], dict[str, Cat], Line, Totalled)),
    ],
)
def test_arguments_are_bound_inline_only_if_no_code_of_the_user_has_a_say(tmp_path, hint, default, inline):
    def t(it=default): ...

    t.__annotations__["it"] = hint
    spec = toolbox(tmp_path, t).specs()["t"]
    assert (spec.bind is not None, spec.prepares) == (inline, not inline)
    assert spec == toolbox(tmp_path, t).specs()["t"]
    if inline:
        assert list(spec.bind({})) == prepare(tmp_path, t)


def test_a_set_is_shown_in_one_order_in_every_process(tmp_path):
    script = """
from foreplan.core.config import Config
from foreplan.tools.toolbox import Toolbox
def t(tags: set[str]): ...
print(Toolbox(".", Config(), [t]).specs()["t"].bind({"tags": list("qwerty")}).args["tags"])"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed.strip() == str(sorted("qwerty"))


def test_an_aliased_parameter_is_shown_as_the_plan_names_it(tmp_path):
    def t(sender: str = Field(alias="from")):
        return sender

    args, form = prepare(tmp_path, t, **{"from": "Ann"})
    assert args == {"from": "Ann"} and carry_out(tmp_path, tool(t), args, form).output == "Ann"


@pytest.mark.parametrize("error", [ValueError("no"), KeyError("no"), SystemExit("no")])
def test_whatever_a_validator_raises_says_that_the_arguments_are_wrong(tmp_path, error):
    def refuse(value):
        raise error

    def t(it: Annotated[int, AfterValidator(refuse)]): ...

    with pytest.raises(Failed, match=r'wrong arguments for tool "t": .*no'):
        prepare(tmp_path, t, it=1)


ZONED = datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin"))
LONG = "0.123456789012345678901"


@pytest.mark.parametrize(
    ("hint", "given", "expected"),
    [
        (Decimal, values.loads("12.50"), Decimal("12.50")),
        (Decimal, values.convert("12.00", "number"), Decimal("12.00")),
        (Decimal, values.loads(LONG), Decimal(LONG)),
        (Decimal, 0.1, Decimal("0.1")),
        (Box[Decimal], {"held": values.loads("12.50")}, Box[Decimal](held="12.50")),
        (datetime, ZONED, ZONED),
        (float, Decimal("0.10"), 0.1),
        (float, 2**60, float(2**60)),
        (float | Decimal, values.loads(LONG), Decimal(LONG)),
        (int, Decimal("12.00"), 12),
        (int, Decimal("1E+3"), 1000),
        (StrictInt, values.convert("12.00", "number"), 12),
        (int, "9" * 30, int("9" * 30)),
        (str, Decimal("12.50"), "12.50"),
        (str, date(2027, 1, 4), "2027-01-04"),
        (
            Annotated[Decimal, BeforeValidator(lambda text: text.lstrip("$"))],
            Decimal("1.10"),
            Decimal("1.10"),
        ),
        (Any, Decimal("12.50"), "12.50"),
        (dict, {"a": [values.loads("12.50"), date(2027, 1, 4)]}, {"a": [12.5, "2027-01-04"]}),
    ],
)
def test_numbers_and_times_arrive_exactly(tmp_path, hint, given, expected):
    _, got = through(tmp_path, hint, given)
    assert repr(got) == repr(expected) and type(got) is type(expected)


def test_a_policy_sees_the_amount_behind_an_untyped_parameter(tmp_path):
    assert through(tmp_path, Any, [Decimal("12.50")]) == ([Decimal("12.50")], ["12.50"])


@pytest.mark.parametrize("number", [Decimal(LONG), values.loads(LONG), LONG, 2**53 + 1, "1e-400", 10**400])
@pytest.mark.parametrize(
    ("hint", "place"),
    [
        (float, lambda it: it),
        (float | None, lambda it: it),
        (list[Box[float]], lambda it: [{"held": it}]),
        (Annotated[float, AfterValidator(lambda it: it * 100)], lambda it: it),
    ],
)
def test_no_number_is_rounded_to_fit_a_float(tmp_path, hint, place, number):
    with pytest.raises(Failed, match="a float would round"):
        through(tmp_path, hint, place(number))


@pytest.mark.parametrize("number", [Decimal("12.50"), 12.5, values.loads("1.0000000000000000000001")])
@pytest.mark.parametrize("hint", [int, Annotated[int, Field(gt=0)]])
def test_no_number_is_rounded_to_fit_an_int(tmp_path, hint, number):
    with pytest.raises(Failed, match="it: "):
        through(tmp_path, hint, number)


def test_the_context_has_the_environment_and_cannot_change_it(tmp_path, monkeypatch):
    monkeypatch.setenv("REGION", "north")
    monkeypatch.setenv("PGHOST", "staging")

    def t(ctx):
        with pytest.raises(TypeError):
            ctx.env["PGHOST"] = "other"
        assert "north" not in repr(ctx)
        return ctx.env["REGION"], ctx.env["PGHOST"]

    call = attempt(tmp_path, {"tool": "t"})
    call.place = dataclasses.replace(call.place, env={"PGHOST": "production"})
    assert asyncio.run(executor(tmp_path, tool(t)).execute(call)).output == ["north", "production"]
