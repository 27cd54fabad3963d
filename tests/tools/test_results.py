"""What becomes of a tool's result, of a probe's, and of an output that a person gives."""

import asyncio
import contextlib
import dataclasses
import functools
import operator
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import Decimal
from typing import Annotated, Any

import pytest
from pydantic import AfterValidator, BaseModel, Field, PlainSerializer
from support.attempts import attempt, executor

from foreplan.core.config import Config
from foreplan.core.protocols import Outcome
from foreplan.errors import Failed, ForeplanError, Retry
from foreplan.tools import deferred
from foreplan.tools.define import ABSENT, tool
from foreplan.tools.toolbox import Toolbox


def positive(number):
    assert number > 0, "it must be positive"
    return number


Cents = Annotated[int, AfterValidator(lambda euros: positive(euros) * 100)]


class Booking(BaseModel):
    id: int = Field(serialization_alias="bookingId")
    price: Decimal
    cents: Cents


class Both(BaseModel):
    cents: Annotated[Cents, PlainSerializer(lambda cents: cents // 100)]


@dataclasses.dataclass
class Holder:
    held: Any


def returning(hint, result=None, **options):
    def t():
        return result

    t.__annotations__["return"] = hint
    return tool(t, **options)


def run(folder, made, **fields):
    run.attempt = attempt(folder, {"tool": "t"}, **fields)
    return asyncio.run(executor(folder, made).execute(run.attempt))


async def later(work):
    await asyncio.sleep(0)
    return work()


async def twice_later(work):
    return later(work)


def lazily(work):
    yield work()


async def streamed(work):
    yield work()


class Awaitable:
    def __init__(self, work):
        self.work = work

    def __await__(self):
        return later(self.work).__await__()


def pooled(work):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work)


PUT_OFF = [
    (later, 7),
    (twice_later, 7),
    (Awaitable, 7),
    (pooled, 7),
    (lazily, [7]),
    (streamed, [7]),
    (lambda work: map(operator.call, [work]), [7]),
    (lambda work: [later(work)], [7]),
    (lambda work: (later(work) for _ in "a"), [7]),
    (lambda work: {"id": 1, "sent": streamed(work)}, {"id": 1, "sent": [7]}),
    (lambda work: Holder(later(work)), {"held": 7}),
]


@pytest.fixture(params=["sync", "async"])
def tool_of(request):
    def make(body, **options):
        async def coroutine():
            return body()

        return tool(body if request.param == "sync" else coroutine, name="t", **options)

    return make


@pytest.mark.parametrize(("put_off", "output"), PUT_OFF)
def test_work_that_a_tool_returns_is_done_before_the_step_is(tmp_path, tool_of, put_off, output):
    ran = []
    assert run(tmp_path, tool_of(lambda: put_off(lambda: ran.append(1) or 7))) == Outcome("ok", output)
    assert ran == [1]
    broken = run(tmp_path, tool_of(lambda: put_off(lambda: 1 / 0)))
    assert broken.result == "unknown" and "ZeroDivisionError" in broken.reason


@pytest.mark.parametrize("put_off", [later, lazily, streamed])
def test_so_is_work_that_an_undo_returns(tmp_path, put_off):
    ran = []
    made = returning(int, undo=functools.partial(put_off, work=lambda: ran.append(1)))
    assert run(tmp_path, made, phase="undo").result == "ok" and ran == [1]


def test_one_part_of_the_work_cannot_say_that_nothing_happened(tmp_path, tool_of):
    def refuse():
        raise Retry("busy")

    assert run(tmp_path, tool_of(lambda: later(refuse))).result == "retry"
    assert run(tmp_path, tool_of(lambda: [later(int), later(refuse)])).result == "unknown"


def test_work_that_cannot_be_finished_is_not_done(tmp_path, tool_of, monkeypatch):
    monkeypatch.setattr(deferred, "MAX_ITEMS", 10)
    assert "more than 10" in run(tmp_path, tool_of(lambda: iter(int, 1))).reason
    assert run(tmp_path, tool_of(lambda: contextlib.contextmanager(lazily)(int))).result == "unknown"
    with pytest.raises(ForeplanError, match="is a generator"):
        returning(int, probe=lazily)


class Int64:
    """Offers what numpy's numbers do."""

    def __index__(self):
        return 3


@pytest.mark.parametrize(
    "odd", [threading.Lock(), b"\xff", "\ud800", {object(): 1}, Holder(object())], ids=type
)
def test_a_field_that_is_not_data_spoils_no_other(tmp_path, tool_of, odd):
    undone = []
    result = {"id": Int64(), "price": Decimal("1.10"), "odd": odd}
    made = tool_of(lambda: result, undo=lambda output: undone.append((output["id"], output["price"])))
    outcome = run(tmp_path, made)
    assert outcome.result == "ok" and (outcome.output["id"], outcome.output["price"]) == (3, Decimal("1.10"))
    assert "(odd" in run.attempt.trace.notes[0]
    assert run(tmp_path, made, phase="undo", output=outcome.output).result == "ok" and undone == [(3, "1.10")]
    with pytest.raises(Failed, match="odd"):
        asyncio.run(Toolbox(tmp_path, Config(), [tool_of(lambda: result, effect="read")]).read("t", {}))


@pytest.mark.parametrize("result", [Booking(id=1, price="1.10", cents=7), Both(cents=7), Decimal("1.10")])
def test_an_undo_gets_the_object_that_the_tool_returned(tmp_path, result):
    undone = []
    made = returning(type(result), result, undo=lambda output: undone.append(output))
    run(tmp_path, made, phase="undo", output=run(tmp_path, made).output)
    assert repr(undone) == repr([result])


BOOKED = {"bookingId": 1, "price": Decimal("1.10"), "cents": 700}
UNKNOWN = Outcome("ok", output_known=False)


@pytest.mark.parametrize(
    ("hint", "found", "outcome"),
    [
        *((hint, True, UNKNOWN) for hint in (int, float, str, Decimal, Booking, int | None, list[int], Any)),
        (int, "yes", UNKNOWN),
        (Booking, {"found": True}, UNKNOWN),
        (bool, True, Outcome("ok", True)),
        (bool, False, Outcome("ok", False)),
        (None, True, Outcome("ok", None)),
        (int, 0, Outcome("ok", 0)),
        (Any, {"id": 1}, Outcome("ok", {"id": 1})),
        (Decimal, "1.10", Outcome("ok", Decimal("1.10"))),
        (Booking, Booking(id=1, price="1.10", cents=7), Outcome("ok", BOOKED)),
        (Booking, BOOKED, Outcome("ok", BOOKED)),
        (int, ABSENT, Outcome("absent")),
    ],
)
def test_a_probe_gives_the_output_only_if_it_fits(tmp_path, hint, found, outcome):
    assert run(tmp_path, returning(hint, probe=lambda: found), phase="probe", form={}) == outcome


@pytest.mark.parametrize(
    ("hint", "found"), [(Any, None), (Any, False), (int, False), (int, []), (Booking, {})]
)
def test_a_probe_that_gives_nothing_has_not_found_the_call(tmp_path, hint, found):
    assert run(tmp_path, returning(hint, probe=lambda: found), phase="probe").result == "unknown"


@pytest.mark.parametrize(
    ("undo", "reads"),
    [(None, False), (lambda ctx: 1, False), (lambda output: 1, True), (lambda **args: 1, True)],
)
def test_a_spec_says_whether_the_undo_may_read_the_output(tmp_path, undo, reads):
    assert Toolbox(tmp_path, Config(), [returning(int, undo=undo)]).specs()["t"].undo_reads_output is reads


def given(folder, hint, value):
    return asyncio.run(Toolbox(folder, Config(), [returning(hint)]).returned("t", value))


@pytest.mark.parametrize(
    ("hint", "value", "output"),
    [
        (Decimal, "1.10", Decimal("1.10")),
        (list[date], ["2027-01-04"], [date(2027, 1, 4)]),
        (Booking, BOOKED | {"price": "1.10"}, BOOKED),
        (Both, {"cents": 7}, {"cents": 7}),
        (str | None, None, None),
        (Any, {"a": 1}, {"a": 1}),
    ],
)
def test_an_output_from_a_person_is_typed_as_the_tools_own(tmp_path, hint, value, output):
    assert repr(given(tmp_path, hint, value)) == repr(output)


@pytest.mark.parametrize(
    ("hint", "value"),
    [
        (str, None),
        (str, 7),
        (int, True),
        (int, 1.5),
        (Booking, {"bookingId": 1}),
        (Both, {"cents": -1}),
        (None, 1),
    ],
)
def test_an_output_that_the_tool_could_not_give_is_refused(tmp_path, hint, value):
    with pytest.raises(ForeplanError, match=r'not something that tool "t" returns: .*\n  Give .* fits \{'):
        given(tmp_path, hint, value)
