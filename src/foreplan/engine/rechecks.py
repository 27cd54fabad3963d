"""Trying assumptions, and trying again the finished `read` steps that a `once` step rests on."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial

from foreplan.core.assumptions import in_words, unchecked
from foreplan.core.jobs import Job
from foreplan.core.node import Node, Stream
from foreplan.core.protocols import Attempt, Outcome
from foreplan.core.readiness import revealed, unmet
from foreplan.core.results import POSTPONED
from foreplan.engine.outputs import admit
from foreplan.engine.recorder import Recorder
from foreplan.plan import references
from foreplan.plan.graph import links
from foreplan.plan.model import DEFAULT_RETRIES, DEFAULT_TIMEOUT, Assumption, Json, Step
from foreplan.processes.deadlines import Deadline


async def recheck(recorder: Recorder, job: Job, attempt: Attempt, steps: Sequence[Attempt]) -> Outcome:
    """The output has the evidence against each assumption or None, and then what each step gives now."""
    found: list[Json] = []
    for stream, id in job.assumptions:
        if (assumption := stream.assumptions.get(id)) is None:  # a revision has removed it
            found.append(None)
            continue
        trial = replace(
            attempt, plan=stream.plan, timeout=DEFAULT_TIMEOUT, token=f"{attempt.token}:{len(found)}"
        )
        outcome = await _persist(recorder, partial(_assumption, recorder, stream, assumption), trial)
        if outcome.result in POSTPONED or outcome.result == "stopped":
            return outcome
        evidence = outcome.reason if outcome.result == "rejected" else unchecked(outcome)
        found.append(None if outcome.result == "ok" else evidence)
    for step in steps:
        # Mark the step's processes as the recheck's, so that they are found after a crash.
        place = replace(step.place, marker=attempt.place.marker)
        trial = replace(step, place=place, token=f"{attempt.token}:{len(found)}")
        outcome = await _persist(recorder, partial(_step, recorder), trial)
        if outcome.result in POSTPONED or outcome.result == "stopped":
            return outcome
        found.append({"output": outcome.output} if outcome.result == "ok" else {"failure": outcome.reason})
    return Outcome(output=found)


async def _persist(
    recorder: Recorder, work: Callable[[Attempt], Awaitable[Outcome]], attempt: Attempt
) -> Outcome:
    """Do the work, and retry it a few times if its failure may be transient."""
    for tries in range(DEFAULT_RETRIES + 1):
        await asyncio.sleep(0.25 * 2**tries if tries else 0)
        try:
            with Deadline(None if recorder.services.remote else attempt.timeout):
                outcome = await work(replace(attempt, token=f"{attempt.token}:{tries}"))
        except Exception as error:
            outcome = Outcome.of(error)
        if outcome.result not in ("retry", "unknown"):
            break
    return outcome


async def _step(recorder: Recorder, attempt: Attempt) -> Outcome:
    services, step = recorder.services, attempt.step
    outcome = admit(await services.executor.execute(attempt), recorder.facts.secrets)
    if outcome.result == "ok" and step.check:
        checks = replace(attempt, phase="verify", step=step.model_copy(update={"accept": ()}))
        if (checked := await services.judge(checks)).result != "ok":
            return checked
    return outcome


async def _assumption(
    recorder: Recorder, stream: Stream, assumption: Assumption, attempt: Attempt
) -> Outcome:
    services, secrets = recorder.services, recorder.facts.secrets
    step = Step(id="assumption", title=assumption.text, check=assumption.check)
    args = arguments(recorder, stream, assumption.args or {})
    attempt = replace(attempt, step=step, effect="read", args=args, form=None, output=None)
    if in_words(assumption):
        attempt.step = step.model_copy(
            update={"accept": (f"This assumption still holds: {assumption.text}",)}
        )
        attempt.needs = {
            node.id: node.result.output for node in stream.nodes.values() if node.state == "done"
        }
        return await services.judge(replace(attempt, phase="review"))
    if assumption.tool is not None:
        call = replace(attempt, phase="act", step=Step(id=step.id, tool=assumption.tool))
        outcome = admit(await services.executor.execute(call), secrets)
        if outcome.result != "ok":
            return outcome
        names = _names(recorder, stream, Step.model_construct(id="", expect=assumption.expect))
        for condition in assumption.expect:
            if evidence := unmet(condition, names, secrets.reveal(outcome.output), secrets):
                return Outcome("rejected", reason=evidence)
    return await services.judge(replace(attempt, phase="verify")) if step.check else Outcome()


def arguments(recorder: Recorder, stream: Stream, args: dict[str, Json]) -> dict[str, Json]:
    """Resolve the `args` of something that makes no call of its own, and so has no intent to hold them."""
    names = _names(recorder, stream, Step.model_construct(id="", args=args), references.SKIPPED)
    return references.resolve(args, names)  # type: ignore[no-any-return]


def own_arguments(recorder: Recorder, node: Node) -> dict[str, Json]:
    """Resolve the `args` for the checks of a step that made no attempt to act."""
    secrets = recorder.facts.secrets
    names = revealed(node.stream.names(node.before, recorder.run.start.inputs, references.SKIPPED), secrets)
    if node.item is not None:
        names[references.ITEM] = secrets.reveal(node.item.value)
    return references.resolve(node.step.args, names)  # type: ignore[no-any-return]


def _names(recorder: Recorder, stream: Stream, reader: Step, absent: Json = None) -> dict[str, Json]:
    read = map(stream.nodes.__getitem__, links(reader).needs)
    return revealed(stream.names(read, recorder.run.start.inputs, absent), recorder.facts.secrets)
