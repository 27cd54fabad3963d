"""Replicas with older and newer tools, on one journal."""

import asyncio

import pytest
from pydantic import Field
from support.runs import go, plan, step, until

from foreplan import tool

REFUND = plan(step("a", "refund", args={"amount": 1}, confirm=True))


@tool(name="refund")
def old(amount: int, rush: bool = False) -> str:
    return "old"


@tool(name="refund")
def new(amount: int, note: str = "none", rush: bool = False, fee: int = Field(2), tags: tuple = ()) -> str:
    return f"{note} {fee}"


@tool(name="refund")
def other_default(amount: int, rush: bool = True, note: str = "") -> str:
    return "changed"


@tool(name="refund")
def other_type(amount: float, rush: bool = False) -> str:
    return "changed"


def test_optional_arguments_strand_no_run_and_need_no_new_approval(shop):
    before, after = shop.open(tools=[old]), shop.open(tools=[new])
    go(before, REFUND, id="in-flight")
    after.answer("in-flight", "a", True)
    assert after.resume("in-flight").steps["a"].output == "none 2"
    assert after.run(REFUND, id="on-new").prompts[0].kind == "confirm"
    after.approve(REFUND)  # as a service may, each time it starts
    assert before.run(REFUND, id="on-old").prompts[0].kind == "confirm"
    before.reject(REFUND, "no")
    after.approve(REFUND)
    assert "stale" in before.run(REFUND, id="withdrawn").reason


@pytest.mark.parametrize("shop", ["sqlite"], indirect=True)
@pytest.mark.parametrize("changed", [other_default, other_type])
def test_any_other_change_still_needs_approval(shop, changed):
    go(shop.open(tools=[old]), REFUND, id="r")
    after = shop.open(tools=[changed])
    assert "stale" in after.resume("r").reason and "stale" in after.run(REFUND, id="s").reason


@pytest.mark.parametrize(
    ("approves", "fits", "misfit"),
    [([new], new, [old]), ([old], new, [old]), ([old], old, [other_type]), ([old], old, [])],
)
def test_a_replica_whose_tools_do_not_fit_leaves_the_run_to_one_whose_tools_do(shop, approves, fits, misfit):
    shop.open(tools=approves).approve(REFUND)
    right, wrong = shop.open(tools=[fits]), shop.open(tools=misfit)

    async def scene():
        await right.arun(REFUND, id="r")
        wrong.answer("r", "a", True)
        assert (await wrong.aresume("r")).prompts[0].kind == "plan"
        # `due` has only what the index says is due, where a watcher begins by trying all that is unfinished.
        async with asyncio.timeout(30):
            assert await anext(right.due()) == "r"
        watchers = [asyncio.create_task(it.aresume_forever()) for it in (wrong, right)]
        await until(lambda: right.status("r").state == "done")
        for watcher in watchers:
            watcher.cancel()
        await asyncio.wait(watchers)

    asyncio.run(scene())
    assert right.status("r").steps["a"].output == ("old" if fits is old else "none 2")
    assert len(right.receipts("r")) == 1
