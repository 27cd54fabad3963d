"""A run's line in the inbox, which is also the top of its page: how it stands, and what awaits a person."""

from __future__ import annotations

import time

from foreplan import Prompt, Receipt, Remedy, RunWatch
from foreplan.plan import values
from foreplan.plan.approvers import Restriction
from foreplan.plan.model import Json
from foreplan.plan.secrets import mask, shown
from foreplan.views.gates import written_id
from foreplan.views.listing import RunSummary
from foreplan.views.remedies import by_problem
from foreplan.views.wording import shortened

LONGEST = 200_000  # characters of a log, an output or a diff
LONGEST_RECEIPT = 2000  # characters of its output
GRACE = 2.0  # seconds in which some process takes up a run that has become due
_PLANS = ("plan", "revision", "child")


def heading(run: RunSummary, watch: RunWatch | None, user: str) -> dict[str, Json]:
    """A run's heading. `watch` adds what is needed to settle a step, and `user` is who would decide."""
    remedies = by_problem(run.remedies)
    return {
        "run": run.id,
        "title": run.title,
        "path": run.path,
        "inputs": shown(run.inputs),
        "state": run.state,
        "reason": mask(run.reason),
        "live": run.live,
        "at": run.updated_at,
        "passed": sum(n for state, n in run.counts.items() if state in ("done", "skipped", "waived")),
        "total": sum(run.counts.values()),
        "prompts": [_prompt(it, remedies.get((it.kind, it.id), []), watch, user) for it in run.prompts],
    }


def onward(run: RunSummary, faulty: bool) -> str | None:
    """The action that would move a run which stands still: "retry", "resume", or None if neither would."""
    if run.live or run.ended:
        return None
    overdue = run.wake_at is not None and max(run.wake_at, run.updated_at) < time.time() - GRACE
    if faulty or overdue or run.state == "interrupted":
        return "resume"
    if any(it.verb == "retry" for it in run.remedies):
        return "retry"
    # Resuming takes up an edit of the plan's file, and looks again at whatever else holds its steps.
    held = run.state == "waiting" and run.wake_at is None and all(it.kind in _PLANS for it in run.prompts)
    return "resume" if held else None


def _prompt(prompt: Prompt, remedies: list[Remedy], watch: RunWatch | None, user: str) -> dict[str, Json]:
    names = ("run", "kind", "id", "digest", "expires", "environment")
    allowed = Restriction(prompt.approvers, prompt.barred)
    found: dict[str, Json] = {name: getattr(prompt, name) for name in names} | {
        "text": prompt.text if prompt.kind == "confirm" else mask(prompt.text),  # a command, as it will run
        "args": shown(prompt.args),
        "for": allowed.who if allowed else None,
        "barred": None if allowed.admits(user) else user,
        "written": written_id(prompt.id),
        "scope": any(it.verb == "reject" for it in remedies),  # only a request for scope has that remedy
    }
    if watch is not None and prompt.kind in ("doubt", "output"):
        details = watch.step(prompt.id)
        found |= {
            "serial": watch.standing(prompt.id).serial,
            "problem": problem(remedies[0]) if remedies else None,
            "verdicts": verdicts(remedies),
            "step": details.step.model_dump(exclude_defaults=True),
            "receipt": details.receipt and receipt(details.receipt),
        }
    elif watch is not None and prompt.kind in ("confirm", "ask") and prompt.id == found["written"]:
        found["evidence"] = evidence(watch, prompt.id)  # an item's is in its panel: each has the whole list
    return found


def evidence(watch: RunWatch, step: str) -> list[dict[str, Json]]:
    return [{"step": it.step, "output": text(it.output), "at": it.at} for it in watch.gate(step).evidence]


def problem(remedy: Remedy) -> str:
    """The remedy's problem as a sentence. One that starts with a step's id gets "Step" before it."""
    return "Step " * remedy.problem.startswith(f"{remedy.step} ") + remedy.problem


def verdicts(remedies: list[Remedy]) -> list[dict[str, Json]]:
    return [
        {"verdict": it.verdict, "when": it.when, "does": it.does, "needed": it.takes_output}
        for it in remedies
        if it.verdict
    ]


def receipt(it: Receipt) -> dict[str, Json]:
    return vars(it) | {"args": shown(it.args), "output": text(it.output, LONGEST_RECEIPT)}


def text(value: Json, limit: int = LONGEST) -> str | None:
    if (value := shown(value)) is None:
        return None
    return shortened(value if isinstance(value, str) else values.dumps(value, indent=2), limit)
