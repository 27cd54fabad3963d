"""`resume_forever`, with the real engine. Whatever wakes a run comes from another `Project`."""

import asyncio
from contextlib import asynccontextmanager, suppress

import pytest
from support.runs import plan, python, step, until

from foreplan import Project, tool
from foreplan.core import timers
from foreplan.project import waking


@pytest.fixture(autouse=True)
def brisk(monkeypatch):
    monkeypatch.setattr(waking, "LOOK", 0.01)
    monkeypatch.setattr(waking, "SWEEP", 0.02)
    monkeypatch.setattr(timers, "LONGEST_LIVE_WAIT", 0.0)


class Shop:
    def __init__(self, folder):
        self.folder, self.sent, self.told, self.open, self.entered = folder, [], [], False, 0

    def project(self, **config):
        @tool(effect="once")
        async def send(to: str = "") -> None:
            self.sent.append(to)

        @tool(effect="read")
        async def door() -> None:
            self.entered += 1
            await until(lambda: self.open)

        return Project(self.folder, tools=[send, door], model="none", **config)

    async def start(self, id, *steps):
        with self.project() as project:
            project.approve(made := plan(*steps, title=id), by="me")
            return await project.arun(made, id=id)

    @asynccontextmanager
    async def watching(self, **config):
        """Yields once the watcher is past its first look, at which it resumes all that is unfinished."""
        with self.project(**config) as project, self.project() as other:
            task = asyncio.create_task(project.aresume_forever(self.told.append))
            try:
                await self.passes()
                yield other
            finally:
                task.cancel()
                with suppress(asyncio.CancelledError):
                    await task

    async def passes(self):
        """Until some watcher has woken a new run, and so has looked at all the others."""
        id = f"probe{len(self.told)}"
        await self.start(id, step("w", wait="1d", signal="go"))
        with self.project() as project:
            project.signal(id, "go", by="me")
        await until(lambda: self.done(id))

    def done(self, id):
        return any(row.run == id and row.result and row.result.state == "done" for row in self.told)


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


def send(to, **fields):
    return step("send", "send", args={"to": to}, **fields)


def test_a_run_goes_on_when_its_time_signal_or_answer_comes(shop):
    async def scenario():
        async with shop.watching() as project:
            await shop.start("timed", step("w", wait=0.3), send("timed", needs=["w"]))
            await shop.start("heard", step("w", wait="9d", signal="go"), send("heard", needs=["w"]))
            await shop.start("asked", send("asked", confirm=True))
            await until(lambda: shop.done("timed"))
            assert shop.sent == ["timed"]
            project.signal("heard", "go", by="me")
            await until(lambda: shop.done("heard"))
            project.answer("asked", "send", True, by="me")
            await until(lambda: shop.done("asked"))
        assert shop.sent == ["timed", "heard", "asked"]

    asyncio.run(scenario())


def test_a_run_whose_process_has_died_is_taken_up(shop):
    program = """
        import os
        from foreplan import Plan, Project, tool

        @tool(effect="read")
        async def door() -> None:
            os._exit(9)

        project = Project(tools=[door])
        plan = Plan.from_dict({"title": "t", "steps": [{"id": "a", "tool": "door"}]})
        project.approve(plan, by="me")
        project.run(plan, id="dead")
    """

    async def scenario():
        shop.open = True
        async with shop.watching():
            assert await asyncio.to_thread(python(shop.folder, program).wait) == 9
            await until(lambda: shop.done("dead"))

    asyncio.run(scenario())


def test_a_persons_interruption_stands_but_a_watcher_hands_its_runs_on(shop):
    async def scenario():
        async with shop.watching() as project:
            by_hand = asyncio.create_task(shop.start("mine", step("a", "door"), step("w", wait=0.2)))
            await until(lambda: shop.entered == 1)
            by_hand.cancel()
            await asyncio.wait([by_hand])
            await shop.passes()
            assert (project.status("mine").state, shop.entered) == ("interrupted", 1)
            assert project.status("mine").wake_at is None
        async with shop.watching() as project:
            await until(lambda: shop.entered == 2)
        assert await asyncio.wait_for(anext(project.due()), 60) == "mine"

    asyncio.run(scenario())


def test_a_run_that_is_refused_is_told_of_once_and_holds_up_no_other(shop):
    async def scenario():
        await shop.start("barred", step("w", wait="9d", signal="go"), send("x", needs=["w"]))
        with shop.project() as project:
            project.signal("barred", "go", by="me")
        async with shop.watching(allow=["ask"]):
            for _ in range(3):
                await shop.passes()
        assert ["allow" in row.error for row in shop.told if row.run == "barred"] == [True]
        async with shop.watching():
            await until(lambda: shop.done("barred"))

    asyncio.run(scenario())


def test_a_run_whose_tools_are_another_programs_is_left_untouched(shop):
    async def scenario():
        await shop.start("theirs", send("x", confirm=True))
        with Project(shop.folder) as bare:
            bare.answer("theirs", "send", True, by="me")
            before = bare.status("theirs")
            watcher = asyncio.create_task(bare.aresume_forever(shop.told.append))
            await shop.passes()
            watcher.cancel()
            await asyncio.wait([watcher])
            assert bare.status("theirs") == before and "calls send" in shop.told[0].error

    asyncio.run(scenario())


def test_the_rest_of_a_batch_is_started(shop):
    async def scenario():
        made = plan(step("a", "door"), send("{{ inputs.to }}", needs=["a"]), inputs=[{"name": "to"}])
        with shop.project(lanes=1) as project:
            project.approve(made, by="me")
            batch = asyncio.create_task(project.abatch(made, [{"to": str(n)} for n in range(70)]))
            await until(lambda: shop.entered)
            batch.cancel()
            await asyncio.wait([batch])
            assert project.batches()[0].unstarted
        shop.open = True
        async with shop.watching() as project:
            await until(lambda: len(shop.sent) == 70 and not project.batches())
        assert sorted(map(int, shop.sent)) == list(range(70))

    asyncio.run(scenario())
