"""`Project`: the one way in to plans, approvals and runs, for programs and for Foreplan's own interfaces.

The methods that steer runs are here. Starting is in `api_runs`, shipping in `api_shipping`, plans in
`api_plans` and reading in `api_reading`. Each method imports the module that does its work only when called,
so that a command loads only what it uses.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from foreplan import journal, settings
from foreplan.core.people import Approver, Prompt
from foreplan.core.steering import UNKNOWN
from foreplan.core.views import RunResult
from foreplan.plan.model import Duration, Json, Role
from foreplan.project import steering
from foreplan.project.api_plans import File, Progress, wait_for
from foreplan.project.api_shipping import ShippingMethods
from foreplan.project.components import Components
from foreplan.project.hosting import never_blocks_its_host, relayed

if TYPE_CHECKING:
    from foreplan.core.protocols import Executor, Planner
    from foreplan.project.queue import Queued
    from foreplan.views.activity import Activity
    from foreplan.views.diagnosis import Diagnosis
    from foreplan.views.forgetting import Backup, Forgetting
    from foreplan.views.project import Capabilities, Setup
    from foreplan.views.undo import UndoPreview

Resolution: TypeAlias = Literal["done", "retry", "failed"]


@never_blocks_its_host
class Project(ShippingMethods):
    """A folder with its configuration, tools and journal, in which plans are written, approved and run.

    `tools` are functions marked with `@tool`, or the files and modules that hold them. Other keywords
    override foreplan.toml. Methods raise `ForeplanError` for invalid input and refused requests. A run that
    fails raises nothing: look at its result. A plan may be given as a `Plan`, or as its file's path.

    A method's `by` names the person who decides. With `trust_by=False` it is not taken on trust: a decision
    that only certain people may make is made under the name that `identity()` gives.
    """

    def __init__(
        self,
        folder: File = ".",
        *,
        tools: Sequence[Callable[..., Any] | File] | None = None,
        model: str | None = None,
        planner: Planner | None = None,
        executor: Executor | None = None,
        approver: Approver | None = None,
        trust_by: bool = True,
        **config: Any,
    ) -> None:
        functions = [tool for tool in tools or () if callable(tool)]
        if tools is not None:
            config["tools"] = [tool for tool in tools if not callable(tool)]
        self._components = Components(
            settings.load(Path(folder), config), functions, model, planner, executor, approver, trust_by
        )

    # The project

    @staticmethod
    def init(folder: File = ".", *, skill: bool = False) -> Setup:
        """Write a foreplan.toml, unless there is one. With `skill`, also install the agents' skill."""
        from foreplan.project import setup

        return setup.init(Path(folder), skill)

    @property
    def approver(self) -> Approver | None:
        """The `Approver` that is asked in place of a person. Setting it affects only later runs."""
        return self._components.approver

    @approver.setter
    def approver(self, approver: Approver | None) -> None:
        self._components.approver = approver

    def user(self) -> str:
        """The name that `by` defaults to. Raises inside a step, since a step may not decide for a person."""
        return self._components.person(None)

    def identity(self) -> str:
        """This process's proven name: its role in a Postgres journal, or else its operating system user."""
        return self._components.identity

    def model(self, role: Role, *, required: bool = False) -> str | None:
        """In words, the model or agent that serves a role, and where that choice came from.

        If there is none, it gives None, or with `required` raises an error that says how to name one.
        """
        if required:
            self._components.roster.agent(role)
        return self._components.roster.describe(role)

    def payer(self, role: Role) -> str | None:
        """Who pays for a role's coding agent, such as "your Claude subscription". None for other agents."""
        return self._components.roster.payer(role)

    def capabilities(self) -> Capabilities:
        """The tools, agents and policies that are available to plans in this project."""
        from foreplan.project import setup

        return setup.capabilities(self._components)

    def doctor(self) -> Diagnosis:
        """Whether a run would work here, with a remedy for each fault. No model is called."""
        return wait_for(self.adoctor())

    async def adoctor(self) -> Diagnosis:
        """The async form of `doctor`."""
        from foreplan.project.doctor import diagnose

        return await diagnose(self._components)

    def clean(self) -> list[str]:
        """Remove the working folders that no run is using, and give their paths. Git keeps their work."""
        return self._components.workspace.clean()

    def migrate(self) -> int | None:
        """Make the Postgres journal's tables, and move the project's SQLite journal into them.

        Gives the number of runs that were moved, or None if there was no journal to move.
        """
        self.user()
        return journal.migrate(self._components.settings)

    def forget(
        self, *runs: str, older_than: Duration | None = None, by: str | None = None, dry_run: bool = False
    ) -> Forgetting:
        """Erase the data of these ended runs, or of all that ended more than `older_than` ago, such as "90d".

        A stub of each run stays, so that its calls still count for policies and are not repeated. It can no
        longer be undone. Plans that never ran are erased too: by their age, or if their files are among
        `runs`. With `dry_run`, nothing is erased, and the result says what would be.
        """
        from foreplan.project import forgetting

        return forgetting.forget(self._components, runs, older_than, by, dry_run)

    def backup(self, folder: File | None = None) -> Backup:
        """Copy the whole journal into a new folder, as of one moment. Live runs go on meanwhile."""
        from foreplan.project.backup import back_up

        return back_up(self._components, None if folder is None else Path(folder))

    # Running

    def queue(self, goals: Sequence[str], *, env: str | None = None, progress: Progress = None) -> Queued:
        """Plan, approve and run each of several goals, in turn.

        The next goal is planned when the runs so far no longer fill the lanes. Its plan is put to the
        project's `approver`.
        """
        return wait_for(self.aqueue(goals, env=env, progress=progress))

    async def aqueue(
        self, goals: Sequence[str], *, env: str | None = None, progress: Progress = None
    ) -> Queued:
        """The async form of `queue`."""
        from foreplan.project.queue import work_through

        return await work_through(self._components, goals, env, progress or _ignore)

    def work(self, queue: str | None = None, *, progress: Progress = None) -> None:
        """Carry out steps from a Temporal task queue, until interrupted."""
        wait_for(self.awork(queue, progress=progress))

    async def awork(self, queue: str | None = None, *, progress: Progress = None) -> None:
        """The async form of `work`."""
        from foreplan.project import worker

        await worker.serve(self._components, queue, progress or _ignore)

    @contextmanager
    def subscribe(self, listener: Callable[[Activity], None]) -> Iterator[None]:
        """Inside the block, call `listener` after each commit of the runs that this object carries out."""
        from foreplan.views.activity import ActivityObserver

        observer = ActivityObserver(relayed(self._components.settings, listener))
        self._components.observers.append(observer)
        try:
            yield
        finally:
            self._components.observers.remove(observer)

    # Steering a run

    def assign(self, run: str) -> None:
        """Give this project a run from Foreplan 0.1.0, which did not record which project a run was for."""
        self.user()
        self._components.journal.assign(run)

    def answer(
        self, run: str, id: str, value: bool | str, *, by: str | None = None, digest: str | None = None
    ) -> None:
        """Answer a `confirm`, an `ask` or a question with True, False or text.

        `id` is that of the `Prompt`. With the prompt's `digest`, the answer is refused if the call has
        changed since it was shown. If no process is carrying out the run, it goes on at the next `resume`.
        """
        steering.answer(self._components, run, id, value, by, digest)

    async def aanswer(
        self, run: str, id: str, value: bool | str, *, by: str | None = None, digest: str | None = None
    ) -> None:
        """The async form of `answer`."""
        self.answer(run, id, value, by=by, digest=digest)

    def gates(self, run: str, step: str) -> list[Prompt]:
        """The open prompts of one step: one for each `for_each` item that awaits an answer.

        `run` may instead name a batch, such as "batch/3", for that step's prompts in all its rows.
        """
        from foreplan.project import gates

        return gates.open_gates(self._components, run, step)

    def answer_all(
        self, gates: Sequence[Prompt], value: bool | str, *, by: str | None = None
    ) -> list[Prompt]:
        """Give the same answer to all these prompts, in one transaction, and return those that took it.

        A prompt that has changed since it was read is left out.
        """
        from foreplan.project.gates import answer_all

        return answer_all(self._components, gates, value, by)

    def signal(self, run: str, name: str, data: Json = None, *, by: str | None = None) -> bool:
        """Send a signal, which ends the run's `wait` steps for that name, now or when they begin.

        Gives False if it was sent before, and is ignored. Raises if it comes too late, or if no step could
        wait for it. If no process is carrying out the run, it goes on at the next `resume`.
        """
        return steering.signal(self._components, run, name, data, by)

    async def asignal(self, run: str, name: str, data: Json = None, *, by: str | None = None) -> bool:
        """The async form of `signal`."""
        return self.signal(run, name, data, by=by)

    def tell(self, run: str, step: str, text: str, *, by: str | None = None) -> None:
        """Send a message to a step's agent. One that is at work gets it at once, and keeps its work."""
        steering.tell(self._components, run, step, text, by)

    def retry(
        self, run: str, step: str | None = None, *, by: str | None = None, wait: bool = True
    ) -> RunResult:
        """Try a failed step again, or with no `step` every failed one, and go on with the run.

        A step in doubt, which may or may not have acted, is refused: use `resolve`. With `wait=False` the
        request is only recorded, for the run's live process or the next `resume`.
        """
        return wait_for(self.aretry(run, step, by=by, wait=wait))

    async def aretry(
        self, run: str, step: str | None = None, *, by: str | None = None, wait: bool = True
    ) -> RunResult:
        """The async form of `retry`."""
        await steering.retry(self._components, run, step, by)
        if not wait or self._components.live(run):  # a live run's own process retries the steps
            return self.status(run)
        return await self.aresume(run)

    def resolve(
        self,
        run: str,
        step: str,
        verdict: Resolution,
        *,
        output: Json = UNKNOWN,
        by: str | None = None,
        serial: int | None = None,
    ) -> None:
        """Settle a step that is in doubt or has failed, as "done", "retry" or "failed".

        As "done", with its `output` if other steps need that, it still has to pass its checks. Pass the
        `serial` from `watch(run).standing(step)` to be refused if the step has been tried again since you
        looked.
        """
        wait_for(self.aresolve(run, step, verdict, output=output, by=by, serial=serial))

    async def aresolve(
        self,
        run: str,
        step: str,
        verdict: Resolution,
        *,
        output: Json = UNKNOWN,
        by: str | None = None,
        serial: int | None = None,
    ) -> None:
        """The async form of `resolve`."""
        await steering.resolve(self._components, run, step, verdict, output, by, serial)

    def replan(
        self, run: str, why: str, *, by: str | None = None, digest: str | None = None, wait: bool = True
    ) -> RunResult:
        """Have the planner revise what is left of a run, for the reason `why`. The revision awaits approval.

        To replace a pending revision only if it is the one that you saw, pass its `digest`. With `wait=False`
        the request is only recorded, for the run's live process or the next `resume`.
        """
        return wait_for(self.areplan(run, why, by=by, digest=digest, wait=wait))

    async def areplan(
        self, run: str, why: str, *, by: str | None = None, digest: str | None = None, wait: bool = True
    ) -> RunResult:
        """The async form of `replan`."""
        return await steering.replan(self._components, run, why, by, digest, wait)

    def cancel(
        self, run: str, why: str = "", *, by: str | None = None, wait: bool = True, now: bool = False
    ) -> RunResult:
        """Start nothing new, stop repeatable steps, let `once` calls finish, and run the `always` steps.

        With `now`, the `always` steps are skipped too, and the result names them. With `wait=False` the
        request is only recorded, for the run's live process or the next `resume`.
        """
        return wait_for(self.acancel(run, why, by=by, wait=wait, now=now))

    async def acancel(
        self, run: str, why: str = "", *, by: str | None = None, wait: bool = True, now: bool = False
    ) -> RunResult:
        """The async form of `cancel`."""
        return await steering.cancel(self._components, run, why, by, wait, now)

    def undo(self, run: str, *, by: str | None = None, force: bool = False) -> RunResult:
        """Reverse each of the run's effects that has an undo, latest first.

        An effect that an irreversible step depended on is kept, unless `force` is given.
        """
        return wait_for(self.aundo(run, by=by, force=force))

    async def aundo(self, run: str, *, by: str | None = None, force: bool = False) -> RunResult:
        """The async form of `undo`."""
        return await steering.undo(self._components, run, by, force)

    def preview_undo(self, run: str, *, force: bool = False) -> UndoPreview:
        """What `undo` would do, without doing it: the steps to run first, and the effects undone or kept."""
        return steering.preview_undo(self._components, run, force)

    def redo(self, run: str, step: str, *, by: str | None = None) -> RunResult:
        """Reopen a finished step that is safe to repeat, and all that depends on it. `resume` runs them."""
        return wait_for(self.aredo(run, step, by=by))

    async def aredo(self, run: str, step: str, *, by: str | None = None) -> RunResult:
        """The async form of `redo`."""
        return await steering.redo(self._components, run, step, by)

    def retarget(self, run: str, *, by: str | None = None) -> list[str]:
        """Let a run go on although the variables that it uses, such as a server's address, have changed.

        Its confirmations become void, since they were given for the old values. Gives what changed.
        """
        return steering.retarget(self._components, run, by)


def _ignore(text: str) -> None:
    pass
