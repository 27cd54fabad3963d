"""The calls that Foreplan makes to a Temporal server.

They are the service's own, since the SDK's worker does not say whether a heartbeat arrived, and the
lease rests on that.
"""

from __future__ import annotations

import asyncio
import os
import re
import socket
import uuid
import zlib
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from itertools import repeat
from pathlib import Path
from typing import Any, TypeVar

from temporalio.api.common.v1 import Payload, Payloads
from temporalio.api.enums.v1 import ActivityExecutionStatus as Status
from temporalio.api.enums.v1 import ActivityIdConflictPolicy, ActivityIdReusePolicy
from temporalio.api.workflowservice import v1 as api
from temporalio.service import ConnectConfig, RPCError, RPCStatusCode, ServiceClient, TLSConfig

from foreplan.core.config import TemporalConfig
from foreplan.errors import ForeplanError
from foreplan.plan import values
from foreplan.plan.model import Json
from foreplan.processes.retries import with_retries

T = TypeVar("T")

ACTIVITY = "foreplan.attempt.v2"
SHELF = "foreplan-shelf"  # a queue that nobody serves
PART = 400_000  # bytes; Temporal warns at 512 KiB, and refuses 2 MB
BEAT = 1.0  # seconds between heartbeats, and between looks at them
PAUSE = 0.5  # seconds between tries
_REFUSALS = (RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.PERMISSION_DENIED, RPCStatusCode.INVALID_ARGUMENT)


class Unavailable(ForeplanError):
    """The server or the git remote cannot be used just now."""


class Unfit(Unavailable):
    """The server answers, but will not do until a person changes something."""


class Missing(ForeplanError):
    """The server does not have it: it never came, it has ended, or its retention has passed."""


async def persist(action: Callable[[], Awaitable[T]], hold: Callable[[str], None]) -> T:
    """Try until it works, saying meanwhile why it does not."""
    return await with_retries(
        action, Unavailable, pauses=repeat(PAUSE), before_pause=lambda error, _: hold(str(error))
    )


@dataclass(frozen=True, slots=True)
class Sighting:
    """An activity, as the server has it."""

    open: bool
    completed: bool
    expired: bool  # its heartbeats stopped
    worker: str | None  # None until one has sent a heartbeat, which it does before all else
    message: Json  # the result, else the last heartbeat
    cancel_reason: str


class TemporalServer:
    def __init__(self, config: TemporalConfig, root: Path) -> None:
        self.config, self.identity = config, f"{os.getpid()}@{socket.gethostname()}"
        self._name = f"the Temporal server at {config.address}"
        self._client: ServiceClient | None = None
        key = os.environ.get(config.api_key_env, "").strip() if config.api_key_env else None
        if key == "":
            raise ForeplanError(
                "the variable that api_key_env names under [temporal] is not set\n  Set it to the API key."
            )
        paths = (config.tls_ca, config.tls_cert, config.tls_key)
        try:
            ca, cert, private = ((root / Path(p).expanduser()).read_bytes() if p else None for p in paths)
        except OSError as error:
            raise ForeplanError(
                f"cannot read {error.filename}: {error.strerror}\n  Correct [temporal] in foreplan.toml."
            ) from None
        tls = TLSConfig(server_root_ca_cert=ca, client_cert=cert, client_private_key=private)
        self._connect = ConnectConfig(
            config.address,
            api_key=key,
            tls=tls if any(paths) else config.tls,
            identity=self.identity,
            rpc_metadata={"temporal-namespace": config.namespace},
        )

    async def _call(self, method: str, request: Any, patience: float = 10) -> Any:
        request.namespace = self.config.namespace
        try:
            if self._client is None:
                self._client = await asyncio.wait_for(ServiceClient.connect(self._connect), patience)
            call = getattr(self._client.workflow_service, method)
            return await call(request, timeout=timedelta(seconds=patience))
        except RPCError as error:
            if error.status == RPCStatusCode.NOT_FOUND:
                raise Missing(error.message) from None
            if error.status == RPCStatusCode.ALREADY_EXISTS:
                return None
            if error.status in (*_REFUSALS, RPCStatusCode.UNIMPLEMENTED):
                raise Unfit(f"{self._name} refuses: {error.message}") from None
            cause = error.message
        except (RuntimeError, ValueError, TimeoutError) as error:
            said = re.search(r'message: "([^"]+)"', str(error))  # the client prints a nest of Rust values
            cause = said[1] if said else str(error) or "it does not answer"
        raise Unavailable(f"cannot reach {self._name}; start it, or correct [temporal] ({cause[:300]})")

    async def check(self) -> None:
        try:
            found = await self._call("describe_namespace", api.DescribeNamespaceRequest())
        except Missing:
            raise Unfit(
                f'{self._name} has no namespace "{self.config.namespace}"; create it, or correct [temporal]'
            ) from None
        if not found.namespace_info.capabilities.standalone_activities:
            raise Unfit(
                f"{self._name} has no standalone activities; it must be version 1.31 or later, "
                "with activity.enableStandalone set"
            )

    async def start(self, id: str, queue: str, message: Json, silence: float) -> None:
        """Offer an activity to workers, for one try. It is harmless to repeat."""
        await self._start(
            id,
            ACTIVITY,
            queue,
            input=_payloads(message),
            heartbeat_timeout=timedelta(seconds=silence),
            start_to_close_timeout=timedelta(days=3650),  # the worker keeps the deadline
        )

    async def _start(self, id: str, kind: str, queue: str, **fields: Any) -> None:
        request = api.StartActivityExecutionRequest(
            activity_id=id,
            identity=self.identity,
            request_id=str(uuid.uuid4()),
            id_reuse_policy=ActivityIdReusePolicy.ACTIVITY_ID_REUSE_POLICY_REJECT_DUPLICATE,
            id_conflict_policy=ActivityIdConflictPolicy.ACTIVITY_ID_CONFLICT_POLICY_USE_EXISTING,
            **fields,
        )
        request.activity_type.name, request.task_queue.name = kind, queue
        request.retry_policy.maximum_attempts = 1
        await self._call("start_activity_execution", request)

    async def look(self, id: str) -> Sighting:
        request = api.DescribeActivityExecutionRequest(
            activity_id=id, include_outcome=True, include_heartbeat_details=True
        )
        found = await self._call("describe_activity_execution", request)
        info = found.info
        said = found.outcome.result.payloads or info.heartbeat_details.payloads
        return Sighting(
            open=not info.HasField("close_time"),
            completed=info.status == Status.ACTIVITY_EXECUTION_STATUS_COMPLETED,
            expired=info.status == Status.ACTIVITY_EXECUTION_STATUS_TIMED_OUT,
            worker=info.last_worker_identity if said or info.HasField("last_heartbeat_time") else None,
            message=values.decode(said[0].data) if said else None,
            cancel_reason=info.canceled_reason,
        )

    async def wait(self, id: str) -> None:
        """Wait for a heartbeat's time, or until the activity ends if that is sooner."""
        with suppress(TimeoutError, Unavailable, Missing):
            async with asyncio.timeout(BEAT):
                await self._call("poll_activity_execution", api.PollActivityExecutionRequest(activity_id=id))

    async def cancel(self, id: str, reason: str) -> None:
        request = api.RequestCancelActivityExecutionRequest(
            activity_id=id, identity=self.identity, request_id=str(uuid.uuid4()), reason=reason
        )
        with suppress(Missing, Unavailable):  # the next look shows whether it took
            await self._call("request_cancel_activity_execution", request)

    async def poll(self, queue: str) -> api.PollActivityTaskQueueResponse | None:
        request = api.PollActivityTaskQueueRequest(identity=self.identity)
        request.task_queue.name = queue
        task = await self._call("poll_activity_task_queue", request, 70)
        return task if task.task_token else None

    async def beat(self, token: bytes, message: Json, patience: float) -> bool:
        """Send a heartbeat. Gives whether the activity has been asked to stop."""
        request = api.RecordActivityTaskHeartbeatRequest(
            task_token=token, identity=self.identity, details=_payloads(message)
        )
        return bool((await self._call("record_activity_task_heartbeat", request, patience)).cancel_requested)

    async def finish(self, token: bytes, message: Json) -> None:
        request = api.RespondActivityTaskCompletedRequest(
            task_token=token, identity=self.identity, result=_payloads(message)
        )
        await self._call("respond_activity_task_completed", request)

    # The server is all that the machines are sure to share, so it also keeps what is too large for a
    # payload: in parts, each the input of an activity that never runs, until its retention has passed.

    async def shelve(self, name: str, value: Json) -> None:
        data = await asyncio.to_thread(zlib.compress, values.encode(value).encode(), 1)
        for number, at in enumerate(range(0, len(data), PART)):
            part = Payload(metadata={"encoding": b"binary/plain"}, data=data[at : at + PART])
            await self._start(
                f"{name}#{number}",
                "foreplan.part",
                SHELF,
                input=Payloads(payloads=[part]),
                schedule_to_close_timeout=timedelta(seconds=1),
            )

    async def fetch(self, name: str) -> Json:
        reader, pieces = zlib.decompressobj(), list[bytes]()
        while not reader.eof:
            request = api.DescribeActivityExecutionRequest(
                activity_id=f"{name}#{len(pieces)}", include_input=True
            )
            found = await self._call("describe_activity_execution", request)
            pieces.append(reader.decompress(found.input.payloads[0].data))
        return values.decode(b"".join(pieces))

    async def pack(self, name: str, value: Json) -> Json:
        """The value for a message: itself if it is small, or else its name on the shelf."""
        if len(values.encode(value).encode()) < PART // 2:
            return {"value": value}
        await self.shelve(name, value)
        return {"shelved": name}

    async def unpack(self, packed: Json) -> Json:
        return packed["value"] if "value" in packed else await self.fetch(packed["shelved"])


def _payloads(value: Json) -> Payloads:
    return Payloads(
        payloads=[Payload(metadata={"encoding": b"json/plain"}, data=values.encode(value).encode())]
    )
