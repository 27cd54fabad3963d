"""Whatever an attempt returns passes through here: it becomes a value, within limits, with secrets sealed."""

from __future__ import annotations

from dataclasses import replace
from typing import get_args

from foreplan.core.people import Decision
from foreplan.core.protocols import Outcome
from foreplan.core.results import Result
from foreplan.engine.services import Services
from foreplan.errors import Diagnostic, ForeplanError
from foreplan.plan import schemas, values
from foreplan.plan.model import LARGEST_OUTPUT, Json, Step
from foreplan.plan.secrets import Secrets

LARGEST = LARGEST_OUTPUT
LONGEST_REASON = 20_000
LONGEST_WAIT = 31 * 86400.0
RESULTS = get_args(Result)


def admit(outcome: Outcome, secrets: Secrets) -> Outcome:
    if not isinstance(outcome, Outcome) or outcome.result not in RESULTS:
        return Outcome("unknown", reason="the executor gave no valid Outcome, such as Outcome(output=...)")
    if outcome.after is not None:
        outcome = replace(outcome, after=_seconds(outcome.after))
    if outcome.caveat:
        outcome = replace(outcome, caveat=secrets.redact(str(outcome.caveat)))
    if outcome.reason == "" and (outcome.output is None or type(outcome.output) is bool):
        return outcome
    output, reason = outcome.output, str(outcome.reason)
    try:
        output = plain(output, secrets)
    except ValueError as error:
        result = "rejected" if outcome.result == "ok" else outcome.result
        outcome, output, reason = (
            replace(outcome, result=result, output_known=False),
            None,
            f"its output {error}",
        )
    if output is outcome.output and outcome.reason == "":
        return outcome
    reason = secrets.redact(reason)
    if len(reason) > LONGEST_REASON:
        reason = f"{reason[: LONGEST_REASON // 2]}\n…\n{reason[-LONGEST_REASON // 2 :]}"
    return replace(outcome, output=output, reason=reason)


def vetted(reply: object) -> Decision | None:
    """An approver's reply. A bare yes, no or text is taken as its decision."""
    if reply is None:
        return None
    decision = reply if isinstance(reply, Decision) else Decision(reply)  # type: ignore[arg-type]
    if not isinstance(decision.value, bool | str):
        raise ForeplanError(f"an approver must give a Decision of True, False or text, not {reply!r}")
    return Decision(decision.value, str(decision.by or ""), str(decision.why or ""), decision.output)


def _seconds(after: object) -> float | None:
    """A wait in seconds, or None if it is no number. Text is accepted, as from a Retry-After header."""
    try:
        return min(max(0.0, float(after)), LONGEST_WAIT)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return None


def secrets_in(text: str, secrets: Secrets) -> list[Diagnostic]:
    """A plan is stored whole, so one that holds a secret is refused. `text` is its JSON."""
    return [
        Diagnostic(
            code="secret",
            message=f"the plan holds a secret's value, that of {name}",
            remedy=f"Take it out: give it as an input, or let a step read {name} from the environment.",
        )
        for name in secrets.found_in(text)
    ]


def plain(output: object, secrets: Secrets) -> Json:
    """A copy of the output with secrets sealed, which the journal gives back unchanged. Raises ValueError."""
    try:
        stored = values.encode(value := values.of(output))
    except values.TooDeep:
        raise ValueError(f"is nested more than {values.MAX_DEPTH} deep") from None
    except ValueError as error:
        raise ValueError(f"is not JSON: {error}") from None
    if len(stored if stored.isascii() else stored.encode()) > LARGEST:
        raise ValueError(f"is larger than the limit of {LARGEST >> 20} MiB; write it to a file instead")
    return secrets.seal(value)


async def given_output(services: Services, step: Step, output: object) -> Json:
    """An output that a person gives for a step, typed and checked as the step's own would be."""
    try:
        value = services.secrets.reveal(plain(output, services.secrets))
    except ValueError as error:
        raise ForeplanError(f"the output {error}") from None
    if step.tool is not None and not services.own_executor:
        value = await services.toolbox.returned(step.tool, value)
    if step.returns is not None and (fault := schemas.mismatch(step.returns, value)):
        raise ForeplanError(f"the output does not fit the step's `returns`: {services.secrets.redact(fault)}")
    return services.secrets.seal(value)
