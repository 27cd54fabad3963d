"""Answering all the open gates of one step, over its items or a batch's rows."""

from __future__ import annotations

from collections.abc import Sequence

from foreplan import Project, Prompt
from foreplan.cli import results
from foreplan.cli.layout import hanging
from foreplan.cli.output import Line, say, say_all
from foreplan.cli.screen import Screen
from foreplan.errors import ForeplanError
from foreplan.plan.secrets import mask
from foreplan.views.gates import joint_digest
from foreplan.views.wording import count, short


def lines(project: Project, gates: Sequence[Prompt]) -> list[Line]:
    """Every gate, however many there are, with its arguments in full."""
    found: list[Line] = []
    several, last = len({gate.run for gate in gates}) > 1, None
    for gate in gates:
        if (about := (gate.text, gate.environment)) != last:
            text = gate.text if gate.kind == "confirm" else mask(gate.text)
            found += hanging([], text + (f" (in {gate.environment})" if gate.environment else ""), "bold")
            last = about
        row = project.lookup(gate.run) if several else None
        inputs = (f"  {results.label(row.inputs)}" if row else "", "dim")
        found.append([(f"  {gate.run + ' ' if several else ''}{gate.id}", "cyan"), inputs])
        found += (["  ", *line] for line in results.arguments(gate))
    return found


def answer(
    project: Project, gates: Sequence[Prompt], value: bool | str, digest: str | None, by: str | None
) -> list[Prompt]:
    """Show the gates, and answer just those. Gives the ones that were still open."""
    own, screen = joint_digest(gates), Screen()
    if digest is not None and not (len(digest) >= len(short(own)) and own.startswith(digest)):
        raise ForeplanError(
            "the open gates are no longer those that you saw, or --digest is not theirs\n"
            "  Nothing was recorded. Leave out --digest to see them as they now are."
        )
    said = project.redact(value) if isinstance(value, str) else "yes" if value else "no"
    if screen.attended and digest is None:
        screen.show(lines(project, gates))
        if not screen.confirms(f"Answer {said} to {count(len(gates), 'gate')}?"):
            raise ForeplanError("nothing was answered")
    else:
        say_all(lines(project, gates))
    answered = project.answer_all(gates, value, by=by)
    say(("✓ ", "green"), f"Answered {count(len(answered), 'gate')}: {said}")
    if left := len(gates) - len(answered):
        say((f"{left:,} had been answered or had changed meanwhile, and got no answer from this.", "yellow"))
    return answered
