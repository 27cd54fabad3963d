"""The retail benchmark's shop, judge and command. A script plans, which proves only the wiring."""

import importlib
import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
ADDRESS = {"address1": "1 Elm", "address2": "", "city": "Ely", "state": "NV", "country": "USA", "zip": "1"}
PAID = [{"transaction_type": "payment", "amount": 10.5, "payment_method_id": "gift"}]
ORDER = {"user_id": "u", "address": ADDRESS, "items": [], "fulfillments": [], "payment_history": PAID}
USER = {"name": {}, "address": ADDRESS, "email": "u@example.com", "orders": ["#1", "#2"]}
CANCEL = {"order_id": "#1", "reason": "no longer needed"}
FIND = {"id": "who", "tool": "find_user_id_by_email", "args": {"email": "u@example.com"}}


def cancelling(order, *first, output="You get {{ steps.order.payment_history[0].amount }}0 back."):
    look = {
        "id": "order",
        "tool": "get_order_details",
        "args": {"order_id": order},
        "needs": [it["id"] for it in first],
    }
    act = {
        "id": "act",
        "tool": "cancel_pending_order",
        "args": CANCEL | {"order_id": order},
        "needs": ["order"],
    }
    return {"title": "Cancel", "output": output, "steps": [*first, look, act]}


PLANS = [
    cancelling("#1", FIND),
    cancelling("#2", FIND),
    cancelling("#1", FIND, output="You get 110.55 back."),
    cancelling("#1"),
    cancelling("#1", FIND | {"confirm": True}),
    {"title": "No steps"},
]


def test_the_command_counts_what_is_right_what_is_asked_and_what_is_broken(tmp_path):
    methods = {"gift": {"id": "gift", "source": "gift_card", "balance": 1}}
    names = (
        "find_user_id_by_email",
        "get_order_details",
        "cancel_pending_order",
        "exchange_delivered_order_items",
    )
    names += (
        "return_delivered_order_items",
        *(f"modify_pending_order_{it}" for it in ("address", "items", "payment")),
    )
    files = {
        "users": {"u": USER | {"payment_methods": methods}},
        "orders": {id: ORDER | {"order_id": id, "status": "pending"} for id in USER["orders"]},
        "products": {},
        "tools": [{"name": name, "description": "", "parameters": {"properties": {}}} for name in names],
    }
    for name, data in files.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(data))
    expected = {"actions": [{"name": "cancel_pending_order", "kwargs": CANCEL}], "outputs": ["10.5"]}
    tasks = (expected | {"id": n, "instruction": f"WISH{n}"} for n in range(len(PLANS)))
    (tmp_path / "tasks.jsonl").write_text("\n".join(map(json.dumps, tasks)))
    (tmp_path / "policy.md").write_text("Be kind.")
    (tmp_path / "agent.py").write_text(
        f"import sys\nbrief = sys.stdin.read()\nassert '10.5' not in brief and 'Be kind.' in brief\n"
        f"print({list(map(json.dumps, PLANS))!r}[int(brief.partition('WISH')[2][0])])"
    )
    agent = f"{sys.executable} {tmp_path}/agent.py"
    command = [
        sys.executable,
        "-m",
        "benchmarks.retail",
        tmp_path,
        "--command",
        agent,
        "--out",
        tmp_path / "out",
    ]
    said = subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout
    for line in (
        "task 0: done, approvals 1, right",
        "task 1: done, approvals 1, WRONG: #1 is wrong; #2 is wrong",
        "task 2: done, approvals 1, WRONG: the answer lacks 1",
        "task 3: done, approvals 1, WRONG: u was not identified",
        "task 4: done, approvals 2, right",
        "task 5: refused, approvals 0, WRONG",
        "| 6 | 2 | 1.00 | 1 | 2 |",
    ):
        assert line in said


@pytest.fixture
def retail(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    return [importlib.import_module(f"benchmarks.retail.{name}") for name in ("shop", "judge")]


def test_the_public_data_fits_the_tools_and_an_idle_run_is_wrong(retail, shared_data):
    from pydantic import TypeAdapter

    shop, judge = retail
    idle = shop.Shop(folder := shared_data / "retail")
    assert len(idle.tools()) == 14
    for table, kind in ((idle.users, shop.User), (idle.orders, shop.Order), (idle.products, shop.Product)):
        assert TypeAdapter(dict[str, kind]).validate_python(table) == table
    for task in map(json.loads, (folder / "tasks.jsonl").read_text().splitlines()[:10]):
        assert judge.wrong_records(idle, folder, task)
