"""The command line. A command's module is imported only when it is called, so that each starts fast."""

from __future__ import annotations

import gc
import os
import signal
import sys
from collections.abc import Callable, Sequence
from importlib import import_module

from foreplan.cli import output
from foreplan.errors import ForeplanError, PlanError
from foreplan.plan.words import clip, nearest

# For each command: its function, as MODULE:NAME under `commands`, and its line in the help.
COMMANDS = {
    "Plan": {
        "do": ("planning:do", "Plan a goal, show the plan, ask, and run it."),
        "plan": ("planning:plan", "Write a plan for a goal, and stop."),
        "revise": ("planning:revise", "Have the planner change a plan."),
        "import": ("importing:import_", "Turn another tool's task list into a plan."),
    },
    "Review": {
        "check": ("reviewing:check", "Report every problem in a plan."),
        "show": ("reviewing:show", "The one-minute view: effects, gates and predicted time."),
        "diff": ("reviewing:diff", "What has changed since the approved version."),
        "approve": ("reviewing:approve", "Approve a plan, a revision or a child plan."),
        "reject": ("reviewing:reject", "Reject one, and say why."),
    },
    "Run": {
        "run": ("running:run", "Start a plan's run, or go on with it."),
        "resume": ("running:resume", "Go on with runs that have not ended."),
        "retry": ("running:retry", "Try a run's failed steps again, and go on."),
        "tell": ("telling:tell", "Send a message to a step's agent."),
        "answer": ("steering:answer", "Answer a confirmation, an ask or a question."),
        "resolve": ("steering:resolve", "Settle a step that is in doubt or has failed."),
        "signal": ("steering:signal", "End the waits for a signal."),
        "redo": ("steering:redo", "Reopen a finished step, and all that depends on it."),
        "replan": ("steering:replan", "Have the planner revise what is left of a run."),
        "cancel": ("steering:cancel", "Stop a run for good."),
        "retarget": ("steering:retarget", "Let a run go on with variables that have changed."),
        "undo": ("steering:undo", "Reverse a run's effects."),
    },
    "Ship": {
        "ship": ("shipping:ship", "Rebase a run's branch, check it, push it, and open its pull request."),
        "followup": ("shipping:followup", "Plan and run more work on a run's branch."),
    },
    "Follow": {
        "status": ("following:status", "How runs stand, and all that awaits a person."),
        "log": ("following:log", "What has happened in a run or a step."),
        "receipts": ("following:receipts", "A run's effects on the outside world."),
        "report": ("following:report", "Time, cost and failures, for a run or the project."),
        "serve": ("serving:serve", "Review plans and follow runs in a browser."),
    },
    "Set up": {
        "demo": ("demo:demo", "See a sample workflow run, or with --code, agents build a feature."),
        "init": ("init:init", "Write a foreplan.toml for this project."),
        "doctor": ("doctor:doctor", "Say whether a run would work here, and what to put right."),
        "mcp": ("serving:mcp", "Offer Foreplan to a coding agent, as an MCP server."),
        "worker": ("serving:worker", "Carry out steps from a Temporal task queue."),
        "migrate": ("init:migrate", "Set up a Postgres journal, and move this project's runs there."),
        "assign": ("steering:assign", "Say that runs from an earlier Foreplan belong to this project."),
        "clean": ("steering:clean", "Remove idle lanes. Their work is kept."),
        "forget": ("upkeep:forget", "Erase the data of runs that have ended."),
        "backup": ("upkeep:backup", "Copy the journal, even while runs are live."),
    },
}
FUNCTIONS = {name: path for group in COMMANDS.values() for name, (path, _) in group.items()}
_JOURNAL_ONLY = {"status", "log", "receipts", "report", "answer"}  # they load no tool, and start no step


def main(argv: Sequence[str] | None = None) -> int:
    tokens = list(sys.argv[1:] if argv is None else argv)
    gc.set_threshold(100_000, 2, 2)  # modules and plans are many objects, and nearly all of them stay
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    output.prepare(json="--json" in tokens[: tokens.index("--") if "--" in tokens else None])
    try:
        code = _guarded(tokens, own_process=argv is None)
        sys.stdout.flush()
    except BrokenPipeError:
        output.discard(1)
        return 128 + signal.SIGPIPE
    except OSError as error:
        output.discard(1)
        output.tell(("error: ", "bold red"), f"cannot write the output: {error.strerror}")
        return output.REFUSED
    return code


def _guarded(tokens: list[str], own_process: bool) -> int:
    try:
        return _dispatch(tokens, own_process)
    except BrokenPipeError:
        raise
    except KeyboardInterrupt:
        output.tell("Interrupted.")
        output.emit_error("interrupted")
        return output.INTERRUPTED
    except PlanError as error:
        output.problems(error.diagnostics, output.tell)
        output.emit_error(str(error), error.diagnostics)
    except (ForeplanError, OSError) as error:
        output.emit_error(output.complain(error))
    except MemoryError:
        output.emit_error(output.complain(ForeplanError("out of memory\n  Allow more, or split the work.")))
    return output.REFUSED


def _dispatch(tokens: list[str], own_process: bool) -> int:
    match tokens:
        case [] | ["--help" | "-h" | "help"]:
            _help()
            return 0
        case ["--version"]:
            from importlib.metadata import version

            output.say(f"foreplan {version('foreplan')}")
            return 0
        case ["help" | "--help" | "-h", name]:
            tokens = [name, "--help"]
    name = tokens[0]
    if name not in FUNCTIONS:
        close = nearest(name, FUNCTIONS)
        remedy = f'Did you mean "{close}"?' if close else "The command comes first. See: foreplan --help"
        raise ForeplanError(f'there is no command "{clip(name)}"\n  {remedy}')
    from foreplan.cli import parsing

    command = _loaded_for_good(name) if own_process else function(name)
    try:
        given = parsing.parse(name, command, tokens[1:])
    except ForeplanError as error:
        raise ForeplanError(f"{error}\n  See: foreplan {name} --help") from None
    if given is None:
        output.say(parsing.help_of(name, command))
        return 0
    return command(*given[0], **given[1]) or 0


def function(name: str) -> Callable[..., int | None]:
    module, _, member = FUNCTIONS[name].partition(":")
    return getattr(import_module(f"foreplan.cli.commands.{module}"), member)  # type: ignore[no-any-return]


def _loaded_for_good(name: str) -> Callable[..., int | None]:
    """Keeps the modules from the collector, which at exit would spend a fifth of a short command on them.

    The project's tools come later, so their objects are still finalised.
    """
    if name in _JOURNAL_ONLY:  # pydantic would search every installed package for plugins, and import those
        os.environ["PYDANTIC_DISABLE_PLUGINS"] = "1"
    gc.disable()
    try:
        return function(name)
    finally:
        gc.freeze()
        gc.enable()


def _help() -> None:
    """From the table, since loading every command would take many times as long."""
    output.say(("Usage:", "bold"), " foreplan COMMAND [ARGUMENTS]\n")
    output.say("Turn a goal into a plan, approve it, and run exactly that plan.")
    for title, group in COMMANDS.items():
        output.say("\n", (title, "bold"))
        for name, (_, summary) in group.items():
            output.say("  ", (name.ljust(10), "cyan"), summary)
    output.say("\nSee also: foreplan COMMAND --help, foreplan --version")
