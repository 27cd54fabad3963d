"""A project's components, each made when it is first needed, so that a command pays only for what it uses."""

from __future__ import annotations

import os
import shutil
import threading
from collections.abc import Awaitable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakKeyDictionary

from foreplan.core import views
from foreplan.core.events import Event, Forgotten, Pins
from foreplan.core.facts import Emit, Facts
from foreplan.core.hashing import fingerprint
from foreplan.core.people import Approver
from foreplan.core.state import Run
from foreplan.core.steering import refuse_if_forgotten
from foreplan.errors import ForeplanError
from foreplan.journal import Store, open_store, settle
from foreplan.plan.approvers import Signature
from foreplan.plan.catalogue import Catalogue, ToolSpec, tools_of
from foreplan.plan.model import Role
from foreplan.plan.plan import Plan
from foreplan.plan.secrets import Secrets
from foreplan.plan.words import suggest
from foreplan.project import confinement
from foreplan.project.identity import account_name, user_name
from foreplan.project.pins import environment_pins, pins
from foreplan.settings import Settings, environments, journal
from foreplan.settings.secrets import SHORTEST_REAL_KEY, secrets_of

if TYPE_CHECKING:
    import asyncio

    from foreplan.agents.roster import Roster
    from foreplan.core.protocols import Attempt, Executor, Outcome, Place, Planner, Recoverer
    from foreplan.engine.engine import Engine
    from foreplan.engine.services import Observer, Unsaved
    from foreplan.executors.judging import Judge
    from foreplan.executors.lanes import LaneExecutor
    from foreplan.executors.placing import PlacingExecutor
    from foreplan.project.targets import Hasher
    from foreplan.temporal.executor import TemporalExecutor
    from foreplan.tools.toolbox import Toolbox
    from foreplan.workspace.changes import Changes
    from foreplan.workspace.workspace import Workspace

_T = TypeVar("_T")


class Components:
    def __init__(
        self,
        settings: Settings,
        tools: Sequence[Any] = (),
        model: str | None = None,
        planner: Planner | None = None,
        executor: Executor | None = None,
        approver: Approver | None = None,
        trust_by: bool = True,
    ) -> None:
        settings = settle(settings)
        self.settings, self.config, self.root = settings, settings.config, settings.root
        self.own_planner, self.own_executor, self.approver = planner, executor, approver
        self.trust_by = trust_by
        self.unsaved: dict[str, dict[str, Unsaved]] = {}
        self.observers: list[Observer] = []
        self.engines: dict[asyncio.AbstractEventLoop, Engine] = {}
        self.valid = ""  # the digest last found valid, so that a batch validates its plan once
        self._kept: dict[str, tuple[Run, list[Event]]] = {}  # the run that was last answered
        self._tools, self._model = tools, model
        self._stores: WeakKeyDictionary[threading.Thread, Store] = WeakKeyDictionary()
        self._identity = fingerprint(str(settings.state))[:12]

    def close(self) -> None:
        for store in list(self._stores.values()):
            store.close()
        for part in map(vars(self).get, ("toolbox",) if self.own_executor else ("toolbox", "carrier")):
            if hasattr(part, "close"):
                part.close()  # type: ignore[union-attr]

    @property
    def journal(self) -> Store:
        """This thread's connection."""
        thread = threading.current_thread()
        return self._stores.get(thread) or self._stores.setdefault(thread, open_store(self.settings))

    @cached_property
    def secrets(self) -> Secrets:
        return secrets_of(self.config)

    def scrub(self, text: str) -> str:
        return self.secrets.redact(text)

    @cached_property
    def toolbox(self) -> Toolbox:
        from foreplan.tools.toolbox import Toolbox

        return Toolbox(self.root, self.config, self._tools)

    @cached_property
    def roster(self) -> Roster:
        from foreplan.agents.roster import Roster

        return Roster(self.config, self._model)

    @cached_property
    def workspace(self) -> Workspace:
        from foreplan.settings.file import FILE
        from foreplan.workspace.workspace import Workspace

        secrets = secrets_of(self.config, SHORTEST_REAL_KEY)
        config, state = self.config, self.settings.state
        withheld, hidden = journal.variables(config), journal.sockets(config)
        guarded = (FILE, *config.tools)
        return Workspace(
            self.root,
            state,
            config.workspace,
            config.plans_dir,
            secrets,
            withheld,
            hidden,
            guarded,
            self._changes,
        )

    @cached_property
    def planner(self) -> Planner:
        from foreplan.planning.planner import AgentPlanner

        if self.own_planner is not None:
            from foreplan.project.own_parts import OwnPlanner

            return OwnPlanner(self._hosted(self.own_planner))
        return AgentPlanner(self.roster, self.toolbox, self.config.workspace.check, self.config.plans_dir)

    @cached_property
    def carrier(self) -> Executor:
        """The executor that performs an attempt on this machine, once the attempt has a working folder."""
        from foreplan.executors.local import LocalExecutor

        if self.own_executor is not None:
            from foreplan.project.own_parts import OwnExecutor

            return OwnExecutor(self._hosted(self.own_executor))
        return LocalExecutor(self.toolbox, self.roster, self.config, self.settings.state)

    def _hosted(self, part: _T) -> _T:
        if self.settings.journal is None:
            return part
        from foreplan.processes.loops import hosted

        return hosted(part)

    @cached_property
    def placing_executor(self) -> PlacingExecutor:
        """The executor for attempts on this machine."""
        from foreplan.executors.placing import PlacingExecutor

        return PlacingExecutor(self.carrier, self._changes, lambda: self._lanes)

    @cached_property
    def _changes(self) -> Changes:
        from foreplan.workspace.changes import Changes

        return Changes()

    @cached_property
    def _lanes(self) -> LaneExecutor:
        from foreplan.executors.lanes import LaneExecutor

        return LaneExecutor(self.carrier, self.workspace, None if self.own_executor else self.roster)

    @cached_property
    def remote(self) -> TemporalExecutor | None:
        """The executor that sends attempts to other machines, if Temporal is configured."""
        if self.config.temporal is None or self.own_executor is not None:
            return None
        from foreplan.temporal.executor import TemporalExecutor

        return TemporalExecutor(self)

    @property
    def executor(self) -> Executor:
        return self.remote or self.placing_executor

    @property
    def recoverer(self) -> Recoverer:
        return self.remote or self.placing_executor

    @cached_property
    def _judge(self) -> Judge:
        from foreplan.executors.judging import Judge

        return Judge(self.workspace, self.roster, self.config)

    def judge(self, attempt: Attempt) -> Awaitable[Outcome]:
        return self._judge.execute(attempt)

    def trusted(self, role: Role, owner: str | None) -> bool:
        """Whether the role's agent has no means to write unless it is given them."""
        from foreplan.executors.lanes import cannot_write

        own = role == "planner" and self.own_planner is not None
        return own or cannot_write(self.roster.agent(role, owner))

    def place(self, folder: Path, marker: str, /, **variables: str) -> Place:
        variables["FOREPLAN_PROJECT"] = self._identity
        from foreplan.core.protocols import Place

        return Place(folder=folder, env=variables, marker=marker)

    def person(self, by: str | None) -> str:
        """The name of the person who is acting. Raises if a step or an agent started this process."""
        if self._ours("FOREPLAN_STEP") or self._ours("FOREPLAN_ROLE"):
            raise ForeplanError(
                "a step or an agent may not approve, answer or steer: that is for a person\n"
                "  Report what you need, and stop."
            )
        return by or user_name()

    @cached_property
    def identity(self) -> str:
        """The verified name of this process's user: the database role, or else the system account."""
        return self.journal.role() or account_name()

    def signature(self, by: str | None) -> Signature:
        name = self.person(by)
        if by and self.trust_by:
            return Signature(by, by)
        return Signature(name, self.identity, false_name=name not in (user_name(), self.identity))

    def calling_agent(self) -> str | None:
        """The agent that has started this process, if it is one of this project's."""
        return f"the {role} agent" if (role := self._ours("FOREPLAN_ROLE")) else None

    def _ours(self, variable: str) -> str:
        ours = os.environ.get("FOREPLAN_PROJECT", self._identity) == self._identity
        return os.environ.get(variable, "") if ours else ""

    @cached_property
    def catalogue(self) -> Catalogue:
        return Catalogue(
            tools=_Tools(self),
            rules=self.config.policy,
            groups=self.config.groups,
            allow=self.config.allow,
            agents=self.roster.names,
            has_program=lambda name: bool(shutil.which(self.root / name if "/" in name else name)),
            in_git=self.settings.in_git,
            setup=self.config.workspace.setup is not None,
        )

    def catalogue_for(self, environment: str | None) -> Catalogue:
        """The catalogue for a run in this environment. A plan with effects may be required to name one."""
        table = self.config.environments.get(environment or "")
        if table is None:
            return replace(self.catalogue, environments=() if environment else [*self.config.environments])
        return replace(
            self.catalogue,
            environment=environment,
            variables=table.variables,
            gates_irreversible=table.confirm,
        )

    def catalogue_of(self, run: Run) -> Catalogue:
        """The run's catalogue. A run that began before its project had environments goes on without one."""
        catalogue = self.catalogue_for(run.start.environment)
        with suppress(ForeplanError):  # its tools no longer load
            if not (catalogue.environments and catalogue.effects(run.plans[run.start.digest])):
                return catalogue
        return self.catalogue

    @cached_property
    def hasher(self) -> Hasher:
        from foreplan.project.targets import Hasher

        return Hasher(self.config, self.root, self.journal.key())

    def unrecorded_variables(self, run: Run, digest: str) -> Event | None:
        from foreplan.project import targets

        return targets.unrecorded(self.hasher, run, [digest])

    def facts(self, run: Run) -> Facts:
        """Gather what the core needs to know about a run.

        This loads tools, so call it outside a transaction.
        """
        # A model that was only detected, and not configured, may replan only plans that a planner wrote.
        chosen = self.roster.named("planner") or (run.start.planned and self.roster.describe("planner"))
        planner = self.own_planner is not None or bool(chosen)
        tools: dict[str, ToolSpec] = {}
        for name in {node.step.tool for node in run.nodes.values()}:
            # A tool that no longer loads must not keep its run from being cancelled.
            with suppress(ForeplanError):
                tools |= self._specs([name])
        pinned: dict[str, Pins] = {}
        for digest in (it.digest for stream in run.streams.values() for it in stream.proposals.values()):
            with suppress(ForeplanError):
                specs, pinned[digest] = self._load(run.plans[digest], run.start.environment)
                tools |= specs
        # Programs were looked for when each version was approved.
        catalogue = replace(self.catalogue_of(run), tools=tools, has_program=lambda name: True)
        return Facts(
            config=self.config,
            catalogue=catalogue,
            planner=planner,
            secrets=self.secrets,
            pins=pinned,
            identity=None if self.trust_by else self.identity,
            variables=environments.variables(self.config, run.start.environment),
        )

    async def load(self, plan: Plan, environment: str | None) -> tuple[dict[str, ToolSpec], Pins]:
        from foreplan.processes import off_loop

        return await off_loop(self._load, plan, environment)

    def _load(self, plan: Plan, environment: str | None) -> tuple[dict[str, ToolSpec], Pins]:
        return self._specs(tools_of(plan)), self.pins(plan, environment)

    def _specs(self, names: Iterable[str | None]) -> dict[str, ToolSpec]:
        return {name: spec for name in names if name and (spec := self.catalogue.tools.get(name))}

    def pins(self, plan: Plan, environment: str | None = None, approved: Pins | None = None) -> Pins:
        """A tool keeps the pin that was `approved` if it has only gained optional arguments since."""
        found = pins(plan, self.config, self.catalogue.tools, approved) | confinement.pins(self, plan)
        return found | environment_pins(self.config, environment)

    def needs_branch(self, plan: Plan) -> bool:
        return self.settings.in_git and any(step.writes for step in plan.steps)

    def agent_work(self, plans: Iterable[Plan]) -> bool:
        return any(confinement.leaves_agent_work(self, plan) for plan in plans)

    def agent_work_on(self, branch: str, but: str | None = None) -> bool:
        """Whether the branch holds work by an agent that must be confined, from any run or from shipping."""
        if confinement.resolved_by_agent(self, self.journal.branch(branch)):
            return True
        runs = (self.find(id) for id in self.journal.runs_on(branch) if id != but)
        return self.agent_work(plan for run in runs for plan in run.plans.values())

    def relative(self, path: Path) -> str:
        """How the journal names a file: from the project's folder, so that the project can move."""
        return os.path.relpath(path.resolve(), self.root)

    def find(self, id: str) -> Run:
        run = self.journal.load(id)
        if run is None:
            stub = self.journal.latest(id, id)
            if stub and (found := self.journal.load(stub)) and found.forgotten and stub != id:
                raise ForeplanError(f'there is no run "{id}": it has been forgotten\n  Its stub is {stub}.')
            known = self.journal.runs()
            remedy = suggest(id, known, "runs") if known else "No plan has been run in this project yet."
            raise ForeplanError(f'there is no run "{id}"\n  {remedy}')
        return run

    def live(self, id: str) -> bool:
        return self.journal.live(id)

    def result(self, run: Run) -> views.RunResult:
        """The run as it stands now."""
        live = self.live(run.id)
        self.journal.catch_up(run)  # after `live`, so that a run which has just ended does not seem dead
        result = views.result(run, live or (run.stop is None and self.live(run.id)), self.journal.now())
        if run.branch is not None and run.stop is not None:  # shipping may have made its commits anew
            current = self.journal.branch(run.branch.branch).current
            for step in result.steps.values():
                step.commit = step.commit and current.get(step.commit, step.commit)
        return result

    @contextmanager
    def writing(self, run: Run) -> Iterator[Emit]:
        """Append events to a run in one transaction, whichever process owns the run."""
        store = self.journal
        with store.transaction():
            store.catch_up(run)
            refuse_if_forgotten(run)
            yield partial(store.append, run)

    @contextmanager
    def answering(self, id: str) -> Iterator[tuple[Run, Emit]]:
        """As `writing`, but keeps the run, so that the next answer to it reads only what is new."""
        store = self.journal
        with self.keeping(id) as (run, events), store.transaction():
            if not self._still_its(id, events):
                raise ForeplanError(f"run {id} has just been forgotten\n  Nothing was recorded.")
            events += store.catch_up(run)
            refuse_if_forgotten(run)
            yield run, partial(store.append, run)
            events += store.events(id, len(events))

    @contextmanager
    def keeping(self, id: str) -> Iterator[tuple[Run, list[Event]]]:
        """Keeps the run afterwards, unless the block fails: it might then have uncommitted events."""
        yield (taken := self.take(id))
        self._kept = {id: taken}

    def take(self, id: str) -> tuple[Run, list[Event]]:
        """A run and its events, up to date. A kept one is taken out, so that no other thread has it."""
        kept = self._kept.pop(id, None)
        run, events = kept if kept and self._still_its(id, kept[1]) else (Run(id), [])
        events += self.journal.catch_up(run)
        if not events:
            self.find(id)  # raises, with the nearest name
            events += self.journal.catch_up(run)  # it has only just begun
        return run, events

    def _still_its(self, id: str, events: list[Event]) -> bool:
        """A run may have been forgotten since, and another may have its id."""
        since = self.journal.events(id, len(events) - 1)
        same = bool(since) and (type(since[0]), since[0].at) == (type(events[-1]), events[-1].at)
        return same and not any(isinstance(event, Forgotten) for event in since[1:])


class _Tools(Mapping[str, ToolSpec]):
    """Loads tools as they are asked for, so that no MCP server starts for a plan that does not use it."""

    def __init__(self, components: Components) -> None:
        self._components = components
        self._known: dict[str, ToolSpec] = {}

    def __getitem__(self, name: str) -> ToolSpec:
        if name and name not in self._known:
            self._known |= self._components.toolbox.specs([name])
        return self._known[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._components.toolbox.specs())

    def __len__(self) -> int:
        return len(self._components.toolbox.specs())
