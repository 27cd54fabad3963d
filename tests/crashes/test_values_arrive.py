"""Random values go from inputs through a tool, a command, conditions and a kill, into a second tool."""

import json
import operator
import pickle
import random
import signal
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest
from support.cli import Cli
from support.runs import step

TOOLS = """
import os, pickle, signal
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo
from foreplan import tool

@dataclass
class Entry:
    amount: Decimal
    serial: int
    at: datetime
    note: str

@tool
def book(amount: Decimal, serial: int, at: datetime, zone: str, note: str) -> Entry:
    return Entry(amount, serial, at.astimezone(ZoneInfo(zone)) if zone else at, note)

@tool(effect="read")
def crash() -> None:
    if not Path("crashed").exists():
        Path("crashed").touch()
        os.kill(os.getpid(), signal.SIGKILL)

@tool
def record(row: int, booked: Entry, printed: Entry) -> None:
    Path(f"{row}.pickle").write_bytes(pickle.dumps([vars(booked), vars(printed)]))

@tool(effect="read")
def nothing() -> None: ...
"""
# The amount and the serial are printed as bare JSON numbers, and the note comes back inside `all`.
PRINT = """printf '{"amount": %s, "serial": %s, "at": "%s", "all": %s}' "$amount" "$serial" "$at" "$all" """
FIELDS = ("amount", "serial", "at", "note")
ORDERS = {"<": operator.lt, "<=": operator.le, "==": operator.eq, "!=": operator.ne, ">": operator.gt}
PIECES = ["é", "e\u0301", "日本", "😀", "\u202e", "\u2028", " ", "\n", "\\", '"', "'", "$(id)", "%s", "007"]
PIECES += ["{{ inputs.note0 }}", '{"$decimal": "1"}', "[redacted]", "\ufeff", "\r\n"]
ROWS = 12


def rows(chance):
    """Each is often equal to the last but for its spelling or a far digit, where floats and text go wrong."""
    amount, serial, at = Decimal(1), 2**64, datetime(2026, 10, 25, 0, 30, tzinfo=UTC)
    for _ in range(ROWS):
        fresh = Decimal(f"{chance.randrange(-(10**9), 10 ** chance.randint(1, 40))}e-{chance.randint(1, 24)}")
        amount = chance.choice([fresh, Decimal(f"{amount:f}{'.' * (amount == 1)}{chance.choice('01')}")])
        serial = chance.choice([serial, serial + 1, chance.randrange(-(10**30), 10**60)])
        at += chance.choice([timedelta(0), timedelta(microseconds=1), timedelta(hours=chance.randint(-2, 2))])
        zone = chance.choice(["", "Europe/Paris", "Asia/Kathmandu"])
        local = at.astimezone(timezone(timedelta(minutes=15 * chance.randint(-48, 56))))
        note = "".join(chance.choices(PIECES, k=5)) + chr(chance.randrange(0xE000, 0x10FFFF))
        yield {"amount": amount, "serial": serial, "at": local, "zone": zone, "note": note}


def steps_for(row):
    given = {name: f"{{{{ inputs.{name}{row} }}}}" for name in (*FIELDS, "zone")}
    booked = {name: f"{{{{ steps.book{row}.{name} }}}}" for name in FIELDS[:3]}
    printed = {name: f"{{{{ steps.print{row}.{name} }}}}" for name in FIELDS[:3]}
    whole = f"{{{{ steps.book{row} }}}}"
    yield step(f"book{row}", "book", args=given)
    yield step(f"print{row}", run=PRINT, args=booked | {"all": whole}, effect="read")
    yield step(
        f"record{row}",
        "record",
        args={
            "row": row,
            "booked": whole,
            "printed": printed | {"note": f"{{{{ steps.print{row}.all.note }}}}"},
        },
        when=" && ".join(f"steps.print{row}.{name} == steps.book{row}.{name}" for name in FIELDS[:3]),
        needs=["crash"],
    )


def spelt(entry):
    return {**entry, "amount": entry["amount"].as_tuple(), "at": entry["at"].isoformat()}


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_values_arrive_unchanged_and_compare_as_in_python(tmp_path, seed):
    chance = random.Random(seed)
    given = list(rows(chance))
    steps = [made for row in range(ROWS) for made in steps_for(row)]
    expected, early = {}, [f"print{row}" for row in range(ROWS)]
    for row in range(1, ROWS):
        for name in FIELDS[:3]:
            for needs in ([], ["crash"]):
                sign, id = chance.choice(list(ORDERS)), f"compare{len(expected)}"
                left, right = chance.choices(["book", "print"], k=2)
                when = f"steps.{left}{row - 1}.{name} {sign} steps.{right}{row}.{name}"
                steps.append(step(id, "nothing", when=when, needs=needs))
                expected[id] = "done" if ORDERS[sign](given[row - 1][name], given[row][name]) else "skipped"
                early += [] if needs else [id]
    steps.append(step("crash", "crash", after=early))
    inputs, words = [], []
    for row, values in enumerate(given):
        for name, value in values.items():
            inputs.append({"name": f"{name}{row}", "type": "number" if name in FIELDS[:2] else "string"})
            words.append(f"--input={name}{row}={value}")

    cli = Cli(tmp_path)
    cli.write("foreplan.toml", 'tools = ["tools.py"]\n')
    cli.write("tools.py", TOOLS)
    cli.write("p.json", json.dumps({"title": "Values", "inputs": inputs, "steps": steps}))
    cli("run", "p.json", "--yes", "--id", "r", *words, code=-signal.SIGKILL)
    assert not list(tmp_path.glob("*.pickle"))
    states = {ran["id"]: ran["state"] for ran in cli("resume", "r", "--json").json["steps"]}

    assert {id: states[id] for id in expected} == expected
    assert set(expected.values()) == {"done", "skipped"}
    for row, values in enumerate(given):
        if zone := values.pop("zone"):
            values["at"] = values["at"].astimezone(ZoneInfo(zone))
        booked, printed = pickle.loads((tmp_path / f"{row}.pickle").read_bytes())
        assert spelt(booked) == spelt(printed) == spelt(values)
        assert getattr(booked["at"].tzinfo, "key", "") == zone
