"""A web API for refunds. Start any number of replicas: all their state is in the journal."""

import asyncio
import hmac
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from pydantic import BaseModel, Field, StrictBool, ValidationError
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from foreplan import ForeplanError, Project, RunResult

HERE = Path(__file__).parent
WAREHOUSE = "warehouse"
TOKENS = dict(pair.split(":", 1) for pair in os.environ["TOKENS"].split(","))  # stands in for your login

project = Project(HERE)
plan = project.load(HERE / "plans/refund.md")
tasks: set[asyncio.Task[object]] = set()


class Refund(BaseModel):
    order: str = Field(pattern=r"^[0-9]{1,20}$")
    customer: str = Field(min_length=3, max_length=200)
    amount: int = Field(gt=0, strict=True)


class Decision(BaseModel):
    yes: StrictBool
    digest: str  # of the call that the manager was shown


def caller(request: Request, *, warehouse: bool = False) -> str:
    """Foreplan trusts the `by` that it is given, so this is what guards its gates."""
    given = request.headers.get("authorization", "").encode()
    for name, token in TOKENS.items():
        if token and hmac.compare_digest(given, f"Bearer {token}".encode()):
            if (name == WAREHOUSE) != warehouse:
                raise HTTPException(403)
            return name
    raise HTTPException(401)


async def run_of(request: Request) -> str:
    run = f"order-{request.path_params['order']}"
    if await project.alookup(run) is None:
        raise HTTPException(404)
    return run


def shown(result: RunResult, status: int = 200) -> JSONResponse:
    gates = [{"args": it.args, "digest": it.digest, "for": it.approvers} for it in result.prompts]
    return JSONResponse({"state": result.state, "reason": result.reason, "gates": gates}, status)


async def ask_for_refund(request: Request) -> JSONResponse:
    by, refund = caller(request), Refund.model_validate_json(await request.body())
    # The id makes a repeated request join the first one's run, on whichever replica it arrives.
    launched = await project.launch(plan, refund.model_dump(), f"order-{refund.order}", by=by)
    if launched.task is not None:
        tasks.add(launched.task)
        launched.task.add_done_callback(tasks.discard)
    return shown(launched.result, 202 if launched.begun else 503)


async def look(request: Request) -> JSONResponse:
    caller(request)
    return shown(await project.astatus(await run_of(request)))


async def parcel_returned(request: Request) -> JSONResponse:
    by = caller(request, warehouse=True)
    first = await project.asignal(await run_of(request), "returned", by=by)
    return JSONResponse({"repeat": not first})


async def decide(request: Request) -> JSONResponse:
    by, decision = caller(request), Decision.model_validate_json(await request.body())
    run = await run_of(request)
    await project.aanswer(run, "pay", decision.yes, by=by, digest=decision.digest)
    return JSONResponse({"decided_by": by})


async def refused(request: Request, error: Exception) -> JSONResponse:
    return JSONResponse({"error": str(error)}, 422 if isinstance(error, ValidationError) else 409)


@asynccontextmanager
async def lifespan(app: Starlette) -> AsyncIterator[None]:
    """The watcher goes on with each run whose signal or answer has come, or whose replica has died."""
    tasks.add(asyncio.create_task(project.aresume_forever()))
    yield
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
    project.close()


app = Starlette(
    routes=[
        Route("/refunds", ask_for_refund, methods=["POST"]),
        Route("/refunds/{order}", look),
        Route("/refunds/{order}/returned", parcel_returned, methods=["POST"]),
        Route("/refunds/{order}/decision", decide, methods=["POST"]),
    ],
    exception_handlers={ForeplanError: refused, ValidationError: refused},
    lifespan=lifespan,
)
