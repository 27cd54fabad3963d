"""Answering all of a step's open gates at once, across its `for_each` items or a batch's rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from foreplan.core import prompts, steering
from foreplan.core.people import Prompt
from foreplan.errors import ForeplanError
from foreplan.plan import values
from foreplan.plan.words import clip
from foreplan.project.components import Components
from foreplan.project.steering import require_answer
from foreplan.views.gates import GATES, written_id


def open_gates(components: Components, target: str, step: str) -> list[Prompt]:
    journal = components.journal
    if journal.batch(target):
        ids = dict.fromkeys(row.run for row in journal.batch_rows(target) if row.run)
        found = [prompt for id in ids if (summary := journal.summary(id)) for prompt in summary.prompts]
    elif target.startswith("batch/"):
        raise ForeplanError(f'there is no batch "{clip(target)}"\n  The command that ran its rows names it.')
    else:
        with components.keeping(target) as (run, _):  # an answer usually follows
            found = prompts.open(run, components.journal.now())
    gates = (it for it in found if it.kind in GATES and step in (it.id, written_id(it.id)))
    return [replace(it, args=values.copy(it.args)) for it in gates]  # the kept run has the originals


def answer_all(
    components: Components, gates: Sequence[Prompt], value: bool | str, by: str | None
) -> list[Prompt]:
    require_answer(value)
    signature, sealed, answered = components.signature(by), components.secrets.seal(value), []
    runs = {id: components.take(id)[0] for id in dict.fromkeys(gate.run for gate in gates)}
    with components.journal.transaction():
        for run in runs.values():
            components.journal.catch_up(run)
        for gate in gates:
            run, now = runs[gate.run], components.journal.now()
            current, node = prompts.answerable(run, gate.id), run.nodes.get(gate.id)
            same = current and (current.digest, current.args) == (gate.digest, gate.args)
            if same and not (node and prompts.expired(node, now)):
                emit = partial(components.journal.append, run)
                steering.answer(run, emit, gate.id, sealed, signature, now, gate.digest)
                answered.append(gate)
    return answered
