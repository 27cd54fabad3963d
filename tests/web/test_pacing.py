"""How often a page's feed looks at a run, on a simulated clock."""

import asyncio
from types import SimpleNamespace

from foreplan.web import server

PAUSE = 0.25


def pauses_after(costs, monkeypatch):
    """The pause that follows each look, given the processor time that each takes."""
    left, spent, pauses = list(costs), [], []

    def read():
        spent.append(left.pop(0))
        return {"looks": len(spent)}

    async def sleep(seconds):
        pauses.append(seconds)
        state.closing = not left

    async def in_thread(work):
        return work()

    async def messages():
        return [it async for it in server._stream(state, lambda: SimpleNamespace(read=read), PAUSE)]

    state = SimpleNamespace(closing=False, current=lambda: None, outdated=lambda: None, in_thread=in_thread)
    monkeypatch.setattr(server, "time", SimpleNamespace(thread_time=lambda: sum(spent)))
    monkeypatch.setattr(server, "asyncio", SimpleNamespace(sleep=sleep))
    assert len(asyncio.run(messages())) == len(costs)
    return pauses


def test_costly_looks_get_a_tenth_of_the_time_until_they_are_cheap_again(monkeypatch):
    assert pauses_after([0.125, 0.125, 0.125, 0], monkeypatch) == [PAUSE, 1.125, 1.125, PAUSE]


def test_one_slow_look_holds_nothing_up(monkeypatch):
    assert pauses_after([4, 0, 4, 0], monkeypatch) == [PAUSE] * 4


def test_the_page_of_a_huge_run_still_gets_news(monkeypatch):
    assert pauses_after([60, 60], monkeypatch) == [PAUSE, server.LONGEST_PAUSE]
