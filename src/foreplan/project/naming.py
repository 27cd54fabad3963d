"""Which run a request means. The same plan with the same inputs is the same run, unless its caller names it.

An id is `NAME[@ENVIRONMENT][-PERIOD][-NUMBER]`. The name is the caller's, or else the file's stem and a hash
of the inputs. The id without its number is the *family*, which a run shares with its `--again` repeats. The
*alias* is a second name for the family, whose hash leaves out inputs that are at their defaults.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from foreplan.core.hashing import fingerprint
from foreplan.core.state import Run
from foreplan.errors import ForeplanError
from foreplan.journal import Store
from foreplan.journal.starts import Scope
from foreplan.plan.inputs import bind
from foreplan.plan.model import Json
from foreplan.plan.values import canonical
from foreplan.project.components import Components
from foreplan.project.documents import Document


class NameTaken(ForeplanError):
    """The run of that name is another plan's, or has other inputs."""


@dataclass(frozen=True)
class Request:
    """What someone has asked to run."""

    document: Document
    inputs: Mapping[str, Json] = field(default_factory=dict)
    id: str | None = None
    again: bool = False
    scope: Scope = field(default_factory=Scope)
    agent: str | None = None  # the agent that chose the inputs, if no person did
    by: str | None = None  # who starts it, if not the process's own user


@dataclass(frozen=True)
class Identity:
    inputs: dict[str, Json]  # all of them, typed
    chosen: dict[str, Json]  # the inputs that differ from their defaults
    family: str
    alias: str | None  # finds the run even after a default has changed; None if the caller gave an id
    scope: Scope
    series: list[str]  # the family and the alias, with no period

    @property
    def names(self) -> tuple[str, str]:
        """The family and the alias, by which the run is looked up."""
        return self.family, self.alias or self.family


def identify(components: Components, request: Request) -> Identity:
    document, id, scope = request.document, request.id, request.scope
    if id is not None:
        _require_usable(id)
    bound = bind(document.plan, request.inputs)
    defaults = {it.name: canonical(it.default) for it in document.plan.inputs}
    chosen = {name: value for name, value in bound.items() if canonical(value) != defaults[name]}
    names = [id] if id is not None else [family(document, bound), family(document, chosen)]
    series = [name + Scope(scope.environment).suffix for name in names]
    if scope.period is not None:
        scope = replace(scope, period=components.journal.period_of(series, scope.period) or scope.period)
    alias = None if id is not None else names[1] + scope.suffix
    return Identity(bound, chosen, names[0] + scope.suffix, alias, scope, series)


def latest(journal: Store, identity: Identity) -> str | None:
    """The run that a request goes on with, unless it asks for a new one."""
    return journal.latest(identity.family, identity.alias)


def joined(components: Components, id: str, document: Document, identity: Identity) -> Run:
    """Load the run that `latest` found. Raises NameTaken if its plan, environment or inputs differ."""
    run = components.find(id)
    path = document.path_in(components)
    theirs = run.start.path
    if path and theirs and path != theirs and (components.root / theirs).exists():
        raise NameTaken(f"run {id} belongs to another plan, {theirs}\n  Give this one its own: --id NAME")
    if (there := run.start.environment) != identity.scope.environment:
        where = f'the environment "{there}"' if there else "no environment"
        raise NameTaken(f"run {id} is in {where}\n  Give this one its own: --id NAME")
    inputs = identity.inputs if components.journal.family(id) == identity.family else identity.chosen
    before = components.secrets.reveal(run.start.inputs)
    other = any(canonical(before.get(name, value)) != canonical(value) for name, value in inputs.items())
    if other or (run.forgotten and _differs(components, run.forgotten.inputs, inputs)):
        raise NameTaken(f"run {id} was started with other inputs\n  Give these their own: --id NAME")
    return run


def _differs(components: Components, hashes: Mapping[str, str], inputs: Mapping[str, Json]) -> bool:
    def known(value: Json) -> list[str]:
        return [components.journal.hide(canonical(it)) for it in (value, components.secrets.seal(value))]

    return any(name in hashes and hashes[name] not in known(value) for name, value in inputs.items())


def overdue(journal: Store, identity: Identity) -> str | None:
    """An earlier period's run that has to end before this one starts."""
    period = identity.scope.period
    return journal.overdue(identity.series, period) if period else None


def family(document: Document, inputs: Mapping[str, Json]) -> str:
    stem = document.file.stem if document.file else f"plan-{document.digest[3:15]}"
    return f"{stem}-{fingerprint(inputs)[:10]}" if inputs else stem


def fresh(journal: Store, family: str) -> str:
    if not (known := journal.runs(family=family)):
        return family
    names = (f"{family}-{number}" for number in itertools.count(len(known) + 1))
    return next(name for name in names if not journal.runs(family=name))


def _require_usable(id: str) -> None:
    """Refuse an id that a user chose, if it is unfit for a run."""
    if not id.strip() or "/" in id or not id.isprintable() or id[0] in ".-" or len(id) > 200:
        raise ForeplanError(f"{id!r} cannot be a run's id\n  Use up to 200 letters, digits, - and _.")


def refuse_repeat(journal: Store, id: str | None) -> None:
    """The id of a run that `--again` has made cannot be chosen."""
    if id is not None and (first := journal.family(id)) not in (None, id):
        raise ForeplanError(
            f"run {id} is a repeat of {first}\n  Go on with it by resume, or choose another id."
        )
