"""Work that crosses from one event loop to another."""

import asyncio
import contextvars
import threading

from foreplan.processes import loops

said = contextvars.ContextVar("said")


def test_a_task_factory_that_takes_no_context_still_gets_the_work_with_its_context():
    async def work():
        return said.get(), asyncio.get_running_loop()

    async def ours(host):
        said.set("hello")
        return await loops.across(host, work())

    async def host():
        loop, ended = asyncio.get_running_loop(), asyncio.Future()
        loop.set_task_factory(lambda loop, work: asyncio.Task(work, loop=loop))
        loop.set_exception_handler(lambda loop, about: ended.set_exception(about["exception"]))
        crossing = threading.Thread(
            target=lambda: loop.call_soon_threadsafe(ended.set_result, asyncio.run(ours(loop))), daemon=True
        )
        crossing.start()
        assert await ended == ("hello", loop)

    asyncio.run(host())
