"""The one place where tasks become a plan."""

import re
from pathlib import PurePosixPath
from textwrap import indent, shorten

from foreplan.importers import checks, paths
from foreplan.importers.order import order
from foreplan.importers.tasks import Task, TaskList, walk
from foreplan.importers.verification import Setting, Verification
from foreplan.plan.model import ACCEPTANCE, Acceptance, Json, Section, Step
from foreplan.plan.plan import Plan
from foreplan.plan.words import paragraphs

_TITLE = 100  # a longer title is cut, and given whole in the instructions
_WHO_MARKS_DONE = "Foreplan marks each task done in its list as its step lands, so no step edits the list."
_ASKS = {
    "human-verify": "Is it right?",
    "human-action": "Have you done it?",
    "decision": "Which do you choose?",
}


def build(source: TaskList, setting: Setting, *, subtasks: bool) -> tuple[Plan, set[tuple[str, str]]]:
    """The plan, and those of its edges that were only inferred."""
    tasks = [leaf for task in source.tasks for leaf in task.leaves()] if subtasks else source.tasks
    parents = {child: task for task in walk(source.tasks) for child in task.children}
    ids, edges = _ids(tasks, source), order(source, tasks)
    verifier = Verification(source, setting)
    steps = tuple(
        _step(task, id, tuple(ids[index] for index in needs), parents, verifier)
        for task, id, needs in zip(tasks, ids, edges, strict=True)
    )
    # No one leaf can meet its parent's criteria, so they are judged at the end.
    split = [task for task in walk(source.tasks) if subtasks and task.children and not task.finished]
    accept = _lines([*(f"{task.id}: {text}" for task in split for text in task.accept), *source.accept])
    landing, closing = verifier.of_plan(tasks, steps)
    _note_mixed_states(source, subtasks=subtasks)
    _note_writes(source, steps)
    verifier.note_unchecked(steps, landing)
    is_open = not all(step.waive for step in steps)
    plan = Plan(
        title=_line(source.title) or _line(f"Tasks from {PurePosixPath(source.name).name or source.format}"),
        overlap="merge",
        check=landing,
        decisions=(_WHO_MARKS_DONE,),
        sections=(Section(title="Context", text=_quote(source.context)),) if source.context.strip() else (),
        steps=steps,
        acceptance=Acceptance(check=closing, accept=accept) if is_open and (accept or closing) else None,
    )
    inferred = {(ids[at], ids[need]) for at, needs in enumerate(edges) for need in needs if not needs[need]}
    return plan, inferred


def _step(
    task: Task, id: str, needs: tuple[str, ...], parents: dict[Task, Task], verifier: Verification
) -> Step:
    title = _line(task.title)
    if len(title) > _TITLE:
        title = shorten(title, _TITLE, placeholder="").rstrip(",;:") or title[:_TITLE]
        title += "…"
    details = _details(task)
    around, top = [], task
    while top in parents:
        top = parents[top]
        around.append(f"This step is one part of {top.id}: {top.title}\n\n{_quote(top.text)}")
    criteria = [text for part in walk([task]) if part is task or not part.finished for text in part.accept]
    instructions = paragraphs(
        "" if title == _line(task.title) else task.title,
        details,
        *around,
        top.heading and f"Listed under: {top.heading}",
    )
    waive = task.finished and f"Marked {task.finished} before it was imported."
    step = Step(
        id=id, title=title, needs=needs, waive=waive, task=f"{verifier.setting.link(task.file)}#{task.key}"
    )
    if task.ask:
        question = _ASKS.get(task.ask, _ASKS["human-verify"])
        # Any answer settles a decision, but only a yes passes a checkpoint.
        expect = "true" if task.ask == "decision" else "output == true"
        asked: dict[str, Json] = {
            "ask": paragraphs(title, re.sub(r"</?[\w-]+>", "", instructions), question),
            "expect": (expect,),
        }
        return Step(**dict(step) | asked)
    work: dict[str, Json] = {
        "instructions": instructions.rstrip(),
        "writes": _writes(task, paragraphs(details, *criteria), verifier),
        "check": () if waive else verifier.of_task(task, details, criteria),
        "accept": _lines(criteria),
        "verifies": (not waive and checks.is_verification(task.title)) or None,
    }
    return Step(**dict(step) | work)


def _writes(task: Task, text: str, verifier: Verification) -> tuple[str, ...]:
    def own(files: list[str]) -> list[str]:
        return paths.in_project([verifier.local(path) for path in files])

    if task.files or paths.stated(task.text):
        parts = [path for part in walk([task]) for path in part.files or paths.stated(part.text)]
        if stated := own(parts):
            titled = [path for path in own(paths.named(task.title, "")) if not path.startswith("**/")]
            return tuple(dict.fromkeys([*stated, *titled]))
    named = own(paths.named(verifier.local(task.title), verifier.local(text)))
    if not named or checks.is_verification(task.title):  # what it has to mend may be anywhere
        return ("**",)
    only_prose = all(path.endswith((".md", ".mdx", ".rst")) for path in named)
    only_prose = only_prose and not re.search(r"(?i)\btests?\b", f"{task.title} {text}")
    return (*named, *([] if only_prose else [paths.TESTS]))


def _lines(texts: list[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(_line, texts))))


def _details(task: Task) -> str:
    if task.whole is not None:
        return task.whole
    items = []
    for child in task.children:
        criteria = [text for text in child.accept if text not in child.text]
        details = paragraphs(_details(child), *(f"Acceptance criterion: {text}" for text in criteria))
        items.append(
            f"- [{'x' if child.finished else ' '}] {child.id} {child.title}\n{indent(details, '  ')}"
        )
    return paragraphs(task.text, *items)


def _ids(tasks: list[Task], source: TaskList) -> list[str]:
    ids, taken = [], {ACCEPTANCE: 1}
    for position, task in enumerate(tasks, 1):
        stem = re.sub(r"[^A-Za-z0-9_]+", "-", task.id).strip("-_")[:60] or str(position)
        id = stem = f"task-{stem}" if stem[0].isdigit() else stem
        while id.lower() in taken:
            taken[stem.lower()] += 1
            id = f"{stem}_{taken[stem.lower()]}"
        if id != stem:
            message = f'the id "{task.id}" is already taken, so this task is step "{id}"'
            source.note(
                "duplicate-id", message, "Dependencies on that id point to its first task.", task.line
            )
        taken[id.lower()] = 1
        ids.append(id)
    return ids


def _note_mixed_states(source: TaskList, *, subtasks: bool) -> None:
    for task in walk(source.tasks) if subtasks else source.tasks:
        left = [leaf for leaf in task.leaves() if not leaf.finished]
        if task.finished and left:
            fate = "they will run" if subtasks else "it is waived, so they will not run"
            message = f"{task.id} is marked {task.finished}, but not all of its subtasks are; {fate}"
        elif not subtasks and not left and not task.finished:
            message = f"{task.id} is open, though all of its subtasks are finished; it will run"
        else:
            continue
        source.note("mixed-marks", message, 'Add or remove "waive" if that is wrong.', task.line)


def _note_writes(source: TaskList, steps: tuple[Step, ...]) -> None:
    left = [step for step in steps if not (step.waive or step.ask)]
    wide = sum(step.writes == ("**",) for step in left)
    if left:
        source.note(
            "inferred-writes",
            f'"writes": {len(left) - wide} from the paths that a task names, {wide} left as **',
        )


def _line(text: str) -> str:
    return " ".join(text.split())


def _quote(text: str) -> str:
    """Quoted, so that its headings and lists stay apart from the plan's own."""
    return "\n".join(f"> {line}".rstrip() for line in text.split("\n")) if text.strip() else ""
