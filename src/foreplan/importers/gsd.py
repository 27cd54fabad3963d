"""GSD plans: a <task> element for each task. They only look like XML, since code stands in them as it is."""

import re
from pathlib import PurePosixPath
from textwrap import dedent

from foreplan.importers import checks, frontmatter, paths
from foreplan.importers.fields import as_list, get, words
from foreplan.importers.outline import Outline
from foreplan.importers.tasks import Edit, Task, TaskList
from foreplan.plan.words import paragraphs

_ENTITIES = {"&amp;": "&", "&lt;": "<", "&gt;": ">", "&quot;": '"', "&apos;": "'"}
_FOR_GSD_ONLY = ("execution_context", "output")  # how its own agent is to work and report


def read(outline: Outline, source: TaskList) -> bool:
    text, hidden = source.text, {outline.offsets[index] for index in outline.literal}
    tag = "task"
    if frontmatter.has(outline, "phase", "plan") and not _openings(text, tag):
        tag = "feature"  # a test-driven plan has one, and no tasks
        if not _openings(text, tag):
            remedy = "Name a plan that has them, or its phase's folder."
            raise source.error("no-tasks", "this file is part of a GSD phase, but has no <task>", remedy)
    openings = _openings(text, tag)
    # In a real plan, a fence that one task leaves open must not hide the next.
    if not (
        openings and (frontmatter.has(outline, "phase") or any(it.start() not in hidden for it in openings))
    ):
        return False
    source.format = "GSD"
    rest, at = [], outline.offsets[outline.front.stop]
    for opening, end in zip(openings, [*(it.start() for it in openings[1:]), len(text)], strict=True):
        line = outline.line_at(opening.start()) + 1
        if (close := text.rfind(f"</{tag}>", opening.end(), end)) < 0:
            raise source.error(
                "bad-task", f"this <{tag}> is never closed", f"Add </{tag}> where it ends.", line
            )
        source.tasks.append(_task(opening, text[opening.end() : close], len(source.tasks) + 1, line))
        rest.append(text[at : opening.start()])
        at = close + len(f"</{tag}>")
    _read_plan(re.sub(r"</?tasks>", "", "".join([*rest, text[at:]])), outline, source)
    summary = re.sub(r"PLAN(?=\.md$)", "SUMMARY", name := PurePosixPath(source.name).name)
    carried_out = summary != name and summary in source.beside  # that is GSD's own record of it
    passed = False  # a checkpoint has been passed if any later task is finished
    for task in reversed(source.tasks):
        if carried_out or (passed and task.ask):
            task.finished = "done"
        passed = passed or bool(task.finished)
    return True


def _openings(text: str, tag: str) -> list[re.Match[str]]:
    return list(re.finditer(rf"(?m)^[ \t]*<{tag}(?=[\s>])([^<>]*)>", text))


def _task(opening: re.Match[str], body: str, number: int, line: int) -> Task:
    attributes = dict(re.findall(r"""([\w-]+)=["']([^"']*)""", opening[1]))
    name = _first(body, "name", "title") or attributes.get("name") or attributes.get("title")
    title = name or _first(body, "decision", "what-built", "action", "description").partition("\n")[0]
    task = Task(
        id=f"task {number}",
        title=re.sub(r"^Task [\w.-]+\s*[:：—–-]\s*", "", _unescaped(title)),
        line=line,
        text=re.sub(r"(?m)(?<![ \t])[ \t]+$", "", dedent(_without(body, "name"))).strip(),
        files=paths.listed(_first(body, "files")),
        accept=[*_items(_first(body, "acceptance_criteria")), *_items(_first(body, "done"))],
        ask=attributes.get("type", "").removeprefix("checkpoint:") if "checkpoint" in opening[1] else "",
        finished="done"
        if attributes.get("status", "").lower() in ("done", "complete", "completed")
        else None,
    )
    if automated := _all(body, "automated"):
        task.verify = [found for script in automated for found in checks.of_script(_unescaped(script))]
    else:
        task.verify = checks.of_section(_unescaped(_without(_first(body, "verify"), "manual")))
    status = re.compile(r"""\bstatus=["']([^"'\n]*)""").search(opening.string, *opening.span(1))
    task.done_edits = [
        Edit(*status.span(1), "done") if status else Edit(opening.end(1), opening.end(1), ' status="done"')
    ]
    return task


def _read_plan(text: str, outline: Outline, source: TaskList) -> None:
    head = frontmatter.read(outline, source) if frontmatter.has(outline, "depends_on") else {}
    source.id = re.sub(r"-?PLAN$", "", PurePosixPath(source.name).stem) or "plan"
    source.needs = [words(need) for need in as_list(get(head, "dependson"))]
    source.wave = int(wave) if re.fullmatch(r"\d{1,6}", wave := words(get(head, "wave"))) else None
    objective = re.split(r"\.\s|\n| — ", _first(text, "objective"), maxsplit=1)[0]
    source.title = objective.rstrip(".:") if len(objective) <= 100 else ""
    source.accept = _items(_first(text, "success_criteria"))
    source.verify = checks.of_section(_unescaped(_first(text, "verification")))
    source.context = paragraphs(outline.text(outline.front[1:-1]), _without(text, *_FOR_GSD_ONLY).strip())


def _element(tag: str) -> str:
    """A tag that prose only mentions, in the middle of a line, opens none."""
    return rf"(?sm)(?:^|(?<=>))[ \t]*<{tag}(?:\s[^<>]*)?>(.*?)(?:</{tag}>|\Z)"


def _all(text: str, tag: str) -> list[str]:
    return [dedent(found).strip() for found in re.findall(_element(tag), text)]


def _first(text: str, *tags: str) -> str:
    return next((found for tag in tags for found in _all(text, tag)), "")


def _without(text: str, *tags: str) -> str:
    for tag in tags:
        text = re.sub(_element(tag), "", text)
    return text


def _items(text: str) -> list[str]:
    items = re.split(r"(?m)^ ?(?:[-*]|\d+\.)\s+(?:\[.\]\s+)?", _unescaped(text))
    return [item.strip() for item in items if item.strip() and not item.rstrip().endswith(":")]


def _unescaped(text: str) -> str:
    """Not `html.unescape`, which would also change `a&copy=1` in a command."""
    text = re.sub(r"<!\[CDATA\[|\]\]>", "", text)
    return re.sub("|".join(_ENTITIES), lambda match: _ENTITIES[match[0]], text)
