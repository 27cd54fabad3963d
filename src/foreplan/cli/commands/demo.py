"""The command `demo`."""

import os
import shlex
from contextlib import chdir
from pathlib import Path
from typing import Annotated

from foreplan import Decision, Document, Project, Prompt, RunWatch
from foreplan.cli import results
from foreplan.cli.commands import Model, planning, running
from foreplan.cli.common import open_project
from foreplan.cli.layout import hanging
from foreplan.cli.output import say, say_all
from foreplan.cli.parsing import Parameter
from foreplan.demo import CODE, HIRING, Demo, install, letters
from foreplan.errors import ForeplanError
from foreplan.plan.inputs import bind
from foreplan.views.wording import command

FOLDER = Path("foreplan-demo")
_JOURNALS = ("FOREPLAN_STATE", "FOREPLAN_JOURNAL")  # sample runs do not belong in a real journal


def demo(
    dir: Annotated[Path, Parameter(help="A new or empty folder. The default is foreplan-demo.")] = FOLDER,
    /,
    *,
    code: Annotated[bool, Parameter(help="Show agents at work on a small repository.")] = False,
    yes: Annotated[bool, Parameter(help="Approve the plan, and say yes for the manager.")] = False,
    model: Model = None,
) -> int:
    """See a small hiring process planned, approved and run, or with --code, a feature built by agents.

    An earlier demo in the folder is moved into DIR/earlier.
    """
    shared = [name for name in _JOURNALS if os.environ.pop(name, None)]
    chosen = CODE if code else HIRING
    kept = install(dir, chosen)
    if code:
        say(("Foreplan's demo: a feature, built by agents in parallel", "bold"))
        about = (
            f"{dir} is a new git repository, with a shop's cart in it. Each step gets a clone of its own, "
            "and becomes a commit once its checks pass."
        )
    else:
        say(("Foreplan's demo: a small hiring process", "bold"))
        about = (
            f"Its tools, policy and plan are in {dir}. The candidates are sample data in a SQLite database, "
            "and a letter to one is only a row there. An offer waits for a manager, whom you play."
        )
    _paragraph(about + (f" The demo that was there before is now in {kept}." if kept else ""))
    enter = [] if dir.resolve() == Path.cwd() else [shlex.join(["cd", str(dir)])]
    if shared:
        enter.append(shlex.join(["unset", *shared]))
    with chdir(dir), open_project(model=model) as project:
        document = _planned(project, chosen.goal) or project.load(chosen.plan)
        if code and document.file == chosen.plan:
            _paragraph(
                "Its agents are scripted, and no model is called. Three of them edit cart.py and "
                "CHANGELOG.md at once. One makes a mistake on purpose, which its check catches."
            )
        planning.present(project, document, yes)
        if yes and not code:  # an agent's question or request for scope is for a person
            project.approver = _Agreeable()
        status = running.carry_out(project, document, {})
        _report(project, chosen, document, enter)
    return status


class _Agreeable:
    async def decide(self, prompt: Prompt) -> Decision | None:
        return None if prompt.kind == "doubt" else Decision(True, by="demo --yes")


def _paragraph(text: str) -> None:
    say_all([[], *hanging([], text)])


def _planned(project: Project, goal: str) -> Document | None:
    """The model's plan for the goal, or None if the saved one is to be used."""
    if project.model("planner") is None:
        _paragraph("There is no model here to plan with, so the demo uses its saved plan.")
        return None
    _paragraph("The demo plans from its goal. (For the saved plan, give --model none.)")
    say_all([[], *hanging([("Goal: ", "bold")], goal), []])
    try:
        document = project.load(planning.draft(project, goal).path)
        bind(document.plan, {})
    except ForeplanError as error:
        say_all(hanging([("Planning failed: ", "yellow")], str(error)))
        _paragraph("So the demo uses its saved plan.")
        return None
    return document


def _report(project: Project, demo: Demo, document: Document, enter: list[str]) -> None:
    run = next(map(project.watch, project.runs(plan=document.file, last=1)), None)
    if run is None or not run.ended:
        if enter:
            say("\nThose commands work in the demo's folder: ", ("; ".join(enter), "bold"))
        return
    ideas = _branch(run) if demo is CODE else _letters(run, document)
    ideas[command("serve")] = "see it in a browser"
    pad = min(max(map(len, ideas)), 40)
    say("\n", ("Try next", "bold"))
    say_all(["  ", (line, "bold")] for line in enter)
    say_all(["  ", (line.ljust(pad), "bold"), (f"  # {why}", "dim")] for line, why in ideas.items())
    say()
    if document.file == demo.plan and project.model("planner") is None:
        say("This plan was a saved one. Give --model, and the demo plans from the goal.")
    say("To start in a project of your own: ", (command("init"), "bold"))


def _letters(run: RunWatch, document: Document) -> dict[str, str]:
    """Print what the hiring did, and give the commands to try next."""
    receipts = run.receipts()
    if receipts:
        say_all([[], [("Receipts", "bold")], *results.receipt_lines(receipts)])
    say("\n", ("Letters in hiring.db", "bold"))
    say_all(["  ", letter] for letter in letters(Path()) or ["none"])
    ideas = {command("log", run.id): "all that happened"}
    if receipts:
        ideas[command("run", document.file, "--again")] = "the policy refuses a second letter"
    if any(receipt.reversible and not receipt.undone_at for receipt in receipts):
        ideas[command("undo", run.id)] = "revoke the offer"
    return ideas


def _branch(run: RunWatch) -> dict[str, str]:
    """The commands to try next."""
    ideas = {command("log", run.id): "all that happened"}
    if branch := run.status().branch:
        ideas[f"git diff main {branch}"] = "the whole change; your checkout is as it was"
    return ideas
