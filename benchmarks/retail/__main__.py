"""Put tau-bench's retail tasks to Foreplan with any planner, and judge the final database and the answer.

    python -m benchmarks.retail DATA --tasks 10-29 --model anthropic:MODEL
    python -m benchmarks.retail DATA --tasks 3,7 --command "./my-agent --quiet"
    python -m benchmarks.retail DATA --config foreplan.toml

DATA holds tasks.jsonl, tools.json, policy.md, users.json, orders.json and products.json. Each task gets a
project and a shop of its own. With --out they are kept, and the same command goes on where it stopped.
"""

import argparse
import asyncio
import json
import shlex
import shutil
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from foreplan import ForeplanError

from . import judge, session
from .shop import Shop

Result = dict[str, Any]


def chosen(text: str) -> list[int]:
    spans = (part.partition("-") for part in text.split(","))
    return list(
        dict.fromkeys(n for first, _, last in spans for n in range(int(first), int(last or first) + 1))
    )


def configuration(options: argparse.Namespace) -> str:
    if options.command:
        words = shlex.split(options.command)
        words[0] = str(Path(shutil.which(words[0]) or words[0]).absolute())  # it runs in the task's folder
        return (
            f'[roles]\nplanner = "given"\n[agents.given]\ncommand = {json.dumps(words, ensure_ascii=False)}\n'
        )
    return options.config.read_text() if options.config else ""


async def attempt(task: dict[str, Any], options: argparse.Namespace, out: Path) -> Result:
    folder, shop, began = out / f"task-{task['id']}", Shop(options.data), time.monotonic()
    shutil.rmtree(folder, ignore_errors=True)  # the journal of an attempt that was cut off
    folder.mkdir()
    (folder / "foreplan.toml").write_text(configuration(options))
    rules = (options.data / "policy.md").read_text()
    result = await session.serve(shop, rules, task["instruction"], folder, options.model)
    wrong, missing = (
        judge.wrong_records(shop, options.data, task),
        judge.missing_answers(result["output"], task),
    )
    done = result["state"] == "done"
    return {
        "task": task["id"],
        "right": done and not (wrong or missing or shop.broken),
        "false_done": done and bool(wrong or missing),
        "wrong_records": wrong,
        "missing_answers": len(missing),  # not which, since a later planner may be able to read this
        "broken_rules": shop.broken,
        "effects": shop.effects,
        "seconds": round(time.monotonic() - began, 1),
    } | result


def line(result: Result) -> str:
    faults = [f"{id} is wrong" for id in result["wrong_records"]] + result["broken_rules"]
    faults += [f"the answer lacks {result['missing_answers']}"] * bool(result["missing_answers"])
    faults += [result["reason"].partition("\n")[0]] * (result["state"] != "done")
    verdict = "right" if result["right"] else "WRONG: " + "; ".join(faults)
    return f"task {result['task']}: {result['state']}, approvals {len(result['approvals'])}, {verdict}"


def table(results: list[Result]) -> str:
    right, false = (sum(result[key] for result in results) for key in ("right", "false_done"))
    approvals, broken = (sum(len(result[key]) for result in results) for key in ("approvals", "broken_rules"))
    return (
        '| Tasks | Wholly right | Approvals a task | Rules broken | False "done" |\n|--:|--:|--:|--:|--:|\n'
        f"| {len(results)} | {right} | {approvals / len(results):.2f} | {broken} | {false} |"
    )


async def run(tasks: list[dict[str, Any]], options: argparse.Namespace, out: Path) -> list[Result]:
    file, room = out / "results.jsonl", asyncio.Semaphore(options.jobs)
    kept = {it["task"]: it for it in map(json.loads, file.read_text().splitlines() if file.exists() else ())}

    async def one(task: dict[str, Any]) -> Result:
        if task["id"] not in kept:
            async with room:
                kept[task["id"]] = await attempt(task, options, out)
            with file.open("a") as results:
                print(json.dumps(kept[task["id"]], default=str), file=results)
        print(line(kept[task["id"]]), flush=True)
        return kept[task["id"]]

    return await asyncio.gather(*map(one, tasks))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tasks", type=chosen, help="ids, such as 3,10-19; the default is all")
    planner = parser.add_mutually_exclusive_group(required=True)
    planner.add_argument("--model", help="as for foreplan --model")
    planner.add_argument("--command", help="a command agent: the brief on stdin, the reply on stdout")
    planner.add_argument("--config", type=Path, help="a foreplan.toml with [roles] and [agents]")
    parser.add_argument("--jobs", type=int, default=8, help="tasks at once")
    parser.add_argument("--out", type=Path, help="a folder for each task's project, and results.jsonl")
    options = parser.parse_args()
    if not (file := options.data / "tasks.jsonl").is_file():
        parser.error(f"there is no {file}")
    tasks = {task["id"]: task for task in map(json.loads, file.read_text().splitlines())}
    if unknown := [id for id in options.tasks or () if id not in tasks]:
        parser.error(f"there is no task {unknown[0]}")
    if options.tasks == [] or options.jobs < 1:
        parser.error("--tasks and --jobs must each allow at least one task")
    with tempfile.TemporaryDirectory() as scratch:
        out = (options.out or Path(scratch)).absolute()
        out.mkdir(parents=True, exist_ok=True)
        try:
            print(table(asyncio.run(run([tasks[id] for id in options.tasks or tasks], options, out))))
        except ForeplanError as error:
            sys.exit(str(error))


if __name__ == "__main__":
    main()
