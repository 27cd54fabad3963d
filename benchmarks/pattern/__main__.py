"""Run the same tasks through Foreplan and through a reactive loop, and compare them.

Each result is appended to FILE as it comes. The same command goes on where it stopped.
"""

import argparse
import asyncio
import json
import os
import sys
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pydantic_ai
from pydantic_ai.exceptions import AgentRunError, ModelContextWindowExceededError, UserError
from pydantic_ai.models import Model, infer_model
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from . import planned, reactive, scripted, tasks
from .report import SIDES, report
from .world import Args, Task, World

pydantic_ai.BANNER_ENABLED = False
SCRIPTS = {"scripted": None, "scripted-serial": 1}  # the most calls in a reactive turn
USAGE = ("model_calls", "input_tokens", "cached_tokens", "output_tokens")


class Refusal(Exception):
    """The benchmark cannot go on. The message has the remedy."""


class Meter:
    """Counts where both sides' requests pass, so that drafts that come to nothing count too."""

    def __init__(self, model: type[Model]) -> None:
        self.usage: Counter[str] = Counter()
        self.outage: Exception | None = None
        request = model.request

        async def counted(*args: Any, **kwargs: Any) -> Any:
            try:
                reply = await request(*args, **kwargs)
            except AgentRunError as error:
                self.outage = None if isinstance(error, ModelContextWindowExceededError) else error
                raise
            used, self.outage = reply.usage, None
            counts = (1, used.input_tokens, used.cache_read_tokens, used.output_tokens)
            self.usage.update(dict(zip(USAGE, counts, strict=True)))
            return reply

        model.request = counted  # type: ignore[method-assign]


def connect(options: argparse.Namespace) -> Model:
    if options.base_url is None:
        return infer_model(options.model)
    key = os.environ.get(options.api_key_env, "") if options.api_key_env else "unused"
    provider = OpenAIProvider(base_url=options.base_url, api_key=key)
    return OpenAIChatModel(options.model.removeprefix("openai:"), provider=provider)


async def measure(task: Task, side: str, model: Model, meter: Meter, options: argparse.Namespace) -> Args:
    world, started = World(task), time.monotonic()
    meter.usage.clear()
    try:
        async with asyncio.timeout(options.timeout * 60):
            if side == "foreplan":
                agent = {key: vars(options)[key] for key in ("model", "base_url", "api_key_env")}
                ending = await planned.solve(world, {key: value for key, value in agent.items() if value})
            else:
                ending = await reactive.solve(world, model, options.json_turns, cache=not options.base_url)
    except TimeoutError:
        ending = "stopped: out of time"
    except AgentRunError as error:
        ending = f"stopped: {error}"
    if meter.outage:  # not the fault of either side, so not a result
        raise Refusal(
            f"the model gave no answer: {meter.outage}\n  Check --model and --base-url, and run again."
        )
    return {
        "task": task.id,
        "kind": task.kind,
        "calls": task.calls,
        "in_turn": any(step.get("in_turn") for step in task.solution),
        "side": side,
        "success": world.success,
        "violations": len(world.violations),
        "repeats": world.repeats,
        **{key: meter.usage[key] for key in USAGE},
        "seconds": round(time.monotonic() - started, 2),
        "ending": ending,
        "breaches": world.violations,
        "effects": world.effects,
    }


async def run(chosen: list[Task], rows: list[Args], setup: Args, options: argparse.Namespace) -> None:
    try:
        model = connect(options)
    except (UserError, ImportError, ValueError) as error:
        raise Refusal(f"cannot use the model {options.model}: {error}") from None
    meter, finished = Meter(type(model)), {(row["task"], row["side"]) for row in rows}
    async with asyncio.timeout(None if options.minutes is None else options.minutes * 60):
        for number, task in enumerate(chosen):
            for side in reversed(SIDES) if number % 2 else SIDES:  # neither always meets the warmer machine
                if (task.id, side) not in finished:
                    rows.append(row := await measure(task, side, model, meter, options) | {"setup": setup})
                    with options.results.open("a", encoding="utf-8") as file:
                        file.write(json.dumps(row) + "\n")
                    verdict = "right" if row["success"] else "wrong"
                    print(f"{task.id}, {side}: {verdict} in {row['seconds']:.0f} s", file=sys.stderr)


def earlier(path: Path, setup: Args) -> list[Args]:
    path.touch()
    data = path.read_bytes()
    whole = data[: data.rfind(b"\n") + 1]
    try:
        rows = [json.loads(line) for line in whole.splitlines()]
        ours = all(row["setup"] == setup for row in rows) and b'{"task"'.startswith(data[len(whole) :][:7])
    except (ValueError, KeyError, TypeError):
        ours = False
    if not ours:
        raise Refusal(
            f"{path} holds something other than results for {json.dumps(setup)}\n  Name another file."
        )
    os.truncate(path, len(whole))  # a kill may have left half a line
    return rows


def choose(options: argparse.Namespace) -> list[Task]:
    try:
        found = tasks.load("both" if options.task else options.half, options.bfcl)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise Refusal(f"cannot read questions.jsonl in {options.bfcl}: {error!r}\n  Check --bfcl.") from None
    if unknown := set(options.task) - {task.id for task in found}:
        raise Refusal(
            f"there is no task {min(unknown)}\n  Choose from {', '.join(task.id for task in found)}."
        )
    return [task for task in found if not options.task or task.id in options.task]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.pattern", description=__doc__)
    add = parser.add_argument
    add("results", type=Path, metavar="FILE", help="the results, as JSON Lines")
    add("--model", required=True, help=f"PROVIDER:MODEL, or {' or '.join(SCRIPTS)}")
    add("--base-url", help="an OpenAI-compatible server")
    add("--api-key-env", help="the variable that holds that server's key")
    add("--json-turns", action="store_true", help="for a model that has no tool calling")
    add("--bfcl", type=Path, metavar="DIR", help="a folder with the leaderboard's questions.jsonl")
    add("--half", choices=["tuning", "reported", "both"], default="reported")
    add("--task", action="append", default=[], metavar="ID", help="only this task; may be repeated")
    add("--minutes", type=float, help="stop after this long; 0 only prints the table")
    add("--timeout", type=float, default=15, metavar="MINUTES", help="for one side of one task")
    options = parser.parse_args()
    setup = {"model": options.model, "json_turns": options.json_turns}
    os.environ.pop("FOREPLAN_STATE", None)  # each task has a journal of its own
    try:
        chosen, rows = choose(options), earlier(options.results, setup)
        with ExitStack() as stack:
            if options.model in SCRIPTS:
                script = scripted.Script(chosen, SCRIPTS[options.model])
                # As the provider itself, so that both sides ask as they would ask a hosted model.
                url = stack.enter_context(scripted.serve(script))
                os.environ.update(OPENAI_BASE_URL=url, OPENAI_API_KEY="unused")
                options.model, options.base_url, options.api_key_env = "openai-chat:scripted", None, None
            if options.minutes != 0:
                asyncio.run(run(chosen, rows, setup, options))
    except (TimeoutError, KeyboardInterrupt):
        print("Stopped. The same command goes on from here.", file=sys.stderr)
    except (Refusal, OSError) as error:
        parser.exit(2, f"error: {error}\n")
    ids = {task.id for task in chosen}
    print(report([row for row in rows if row["task"] in ids], setup["model"] in SCRIPTS))


if __name__ == "__main__":
    main()
