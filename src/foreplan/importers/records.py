"""Tasks that are records: Task Master, Ralph and beads, and those in front matter."""

import re
from datetime import UTC, datetime

from foreplan.importers import criteria
from foreplan.importers.fields import LINE, PLACES, Record, as_list, details, get, objects, plain, words
from foreplan.importers.jsontext import parse
from foreplan.importers.tasks import MAX_DEPTH, Edit, Task, TaskList, clean, natural, walk
from foreplan.plan.model import Json
from foreplan.plan.words import paragraphs

_DONE = {"done", "complete", "completed", "closed", "finished", "passed", "true", "yes"}
_CANCELLED = {"cancelled", "canceled", "wontfix", "wontdo"}
_CLOSED = {"beads": "closed", "Cursor": "completed", "Backlog.md": "Done"}  # other formats say "done"
_YAML = ("Cursor", "Backlog.md")
_STATES = ("status", "passes", "done", "complete", "completed")
_NEEDS = ("dependencies", "dependson", "blockedby")
_ACCEPT = ("acceptancecriteria", "acceptance")
_READ = {"id", "title", "status", "passes", "subtasks", "priority", *_NEEDS, *_ACCEPT}


def read(source: TaskList) -> None:
    values = parse(source)
    array = len(values) == 1 and isinstance(values[0], list)
    records = objects(values[0] if array else values)
    if len(values) == 1 and records and not array and not ("id" in records[0] and "status" in records[0]):
        _document(records[0], source)
    elif any(get(record, "passes") is not None for record in records):
        source.format = "Ralph"
        source.tasks = _stories(records, source)
    elif any(
        "id" in record and "title" in record and ("issue_type" in record or not array) for record in records
    ):
        source.format = "beads"
        source.tasks = _issues(records, source)
    elif records and all(get(record, "title", "description") for record in records):
        source.format = "Ralph"
        source.tasks = _stories(records, source)


def _document(document: Record, source: TaskList) -> None:
    source.title = words(get(document, "title", "project", "projectname", "name"))
    if "steps" in document:
        raise source.error("already-a-plan", "this is already a Foreplan plan", "Run it as it is.")
    # Ralph's many dialects name the list freely, but agree on `passes`.
    passing = [v for v in document.values() if isinstance(v, list) and any("passes" in s for s in objects(v))]
    stories = next(iter(passing), get(document, "userstories", "stories"))
    listed = stories or get(document, "tasks")
    if isinstance(listed, list):
        source.format = "Ralph" if stories else "Task Master"
        source.tasks = (_stories if stories else linked)(listed, source, int(document[LINE]))
        source.context = details({key: value for key, value in document.items() if value is not listed})
        return
    source.format = "Task Master"
    tags = {key: tag for key, tag in document.items() if isinstance(tag, dict) and _is_tag(tag)}
    for name, tag in tags.items():
        tasks = linked(as_list(get(tag, "tasks")), source, int(tag[LINE]))
        source.tasks += tasks
        if len(tags) > 1:  # ids restart in each tag
            for task in walk(tasks):
                task.id = f"{clean(name)}-{task.id}"


def _is_tag(record: Record) -> bool:
    tasks = get(record, "tasks")
    return isinstance(tasks, list) and bool(tasks)


def _stories(stories: list[Json], source: TaskList, line: int = 1) -> list[Task]:
    tasks = linked(stories, source, line)
    ranks = {task: _rank(story) for task, story in zip(tasks, stories, strict=True)}
    return sorted(tasks, key=ranks.__getitem__)


def _rank(record: Json) -> float:
    priority = words(get(record, "priority")).lower() if isinstance(record, dict) else ""
    if number := re.fullmatch(r"p?(-?\d+(?:\.\d+)?)", priority):
        return float(number[1])
    return {"critical": 0, "high": 1, "medium": 2, "low": 3}.get(priority, float("inf"))


def linked(entries: list[Json], source: TaskList, line: int) -> list[Task]:
    """Nested tasks whose dependencies are ids: a sibling's if there is one, else any task's."""
    written: list[tuple[Task, str, str]] = []

    def level(entries: list[Json], prefix: str, line: int, finished: str | None) -> list[Task]:
        tasks = []
        declared = any(get(record, *_NEEDS) is not None for record in objects(entries))
        for position, entry in enumerate(entries, 1):
            record = entry if isinstance(entry, dict) else {LINE: line, PLACES: {}, "title": entry}
            task = _task(record, source, str(position), finished)
            if not task.id.startswith(prefix):
                task.id = prefix + task.id
            task.free = declared
            task.children = level(as_list(get(record, "subtasks")), f"{task.id}.", task.line, task.finished)
            for need in as_list(get(record, *_NEEDS)):
                names = words(get(need, "id") if isinstance(need, dict) else need)
                written.extend((task, prefix, name.strip()) for name in names.split(",") if name.strip())
            tasks.append(task)
        return tasks

    tasks = level(entries, "", line, None)
    by_id = {natural(task.id) or task.id: task for task in reversed(list(walk(tasks)))}
    for task, prefix, name in written:
        found = (by_id.get(natural(id) or id) for id in (prefix + name, name))
        if need := next(filter(None, found), None):
            task.needs.append((need, task.line))
        else:
            source.dangling(name, task.line)
    return tasks


def _issues(records: list[Record], source: TaskList) -> list[Task]:
    # An id that a merge has repeated keeps its last record, as it does in beads.
    latest = {words(record.get("id")) or record[LINE]: record for record in records}
    live = {}
    for id, record in latest.items():
        if record.get("status") == "tombstone" or record.get("_type", "issue") != "issue":
            source.note(
                "dropped", f'"{id}" is deleted or is not an issue; it was left out', line=int(record[LINE])
            )
        else:
            live[id] = record
    ids = sorted(live, key=lambda id: (_rank(live[id]), words(live[id].get("created_at")), natural(id)))
    tasks = {id: _task(live[id], source, id, None) for id in ids}
    parents: dict[Task, Task] = {}
    for id, task in tasks.items():
        task.free = True
        for link in objects(as_list(live[id].get("dependencies"))):
            kind = get(link, "type", "deptype", "dependencytype")
            name = words(get(link, "dependsonid", "id"))
            if kind not in ("blocks", "parent-child", None):
                continue
            if name not in tasks:
                source.dangling(name, task.line)
            elif kind == "parent-child":
                parents.setdefault(task, tasks[name])
            else:
                task.needs.append((tasks[name], task.line))
        # An id such as "bd-a3.1" says the same as a link to its parent.
        if (above_id := id.rpartition(".")[0]) in tasks:
            parents.setdefault(task, tasks[above_id])
    for task in list(parents):
        above = [parents[task]]
        while above[-1] in parents and len(above) < MAX_DEPTH:
            above.append(parents[above[-1]])
        if task in above or len(above) == MAX_DEPTH:
            del parents[task]
            message = f"the parents of {task.id} loop or nest too deep; it was made a top-level task"
            source.note("cycle", message, line=task.line)
        else:
            parents[task].children.append(task)
    return [task for task in tasks.values() if task not in parents]


def _task(record: Record, source: TaskList, id: str, inherited: str | None) -> Task:
    title = words(get(record, "title", "name", "content"))
    description = words(get(record, "description"))
    accept = re.sub(r"(?m)^\s*[-*+]\s+(\[.\]\s+)?", "", words(get(record, *_ACCEPT))).split("\n")
    task = Task(
        id=words(get(record, "id")) or id,
        title=title or description,
        line=int(record[LINE]),
        text=paragraphs(
            description if title else "", details(record, _READ | {"description", "name", "content"})
        ),
        accept=list(filter(str.strip, [*accept, *criteria.of_text(description)])),
    )
    if not task.title:
        remedy = "Say what to do, or remove the step."
        source.note("untitled", f"{task.id} has no title or description", remedy, task.line)
    read_state(task, record, source, inherited)
    return task


def read_state(task: Task, record: Record, source: TaskList, inherited: str | None) -> None:
    """Whether the task is finished, and how its record would say so."""
    states = {plain(words(get(record, name))) for name in _STATES} - {""}
    if get(record, "passes") is False:
        states -= _DONE
    elif not states:
        task.finished = inherited
    if states & (_DONE | _CANCELLED):
        task.finished = "done" if states & _DONE else "cancelled"
    elif "deferred" in states:
        source.note("deferred", f"{task.id} is deferred, but will run", 'Add "waive" to skip it.', task.line)
    if not task.finished:
        task.done_edits = _done_edits(record, source)


def _done_edits(record: Record, source: TaskList) -> list[Edit]:
    places, yaml = record[PLACES], source.format in _YAML
    word = _CLOSED.get(source.format, "done")
    word = word if yaml else f'"{word}"'
    changes = {
        key: "true" if isinstance(record[key], bool) else word
        for key in record
        if plain(key) in _STATES and key in places
    }
    changes = changes or ({"passes": "true"} if source.format == "Ralph" else {"status": word})
    # beads refuses a closed issue that has no date, and ignores a record that is no newer than its own.
    if source.format == "beads":
        changes |= dict.fromkeys(("closed_at", "updated_at"), f'"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"')
    edits = [Edit(places[key][0], places[key][1], text) for key, text in changes.items() if key in places]
    if "" in places and (new := [key for key in changes if key not in places]):
        at = places[""]
        margin = source.text[max(0, at - 200) : at].rpartition("\n")[2]
        gap = "\n" + margin.replace("-", " ") if yaml or not margin.strip() else ""
        pairs = (f"{key}: {changes[key]}" if yaml else f'"{key}": {changes[key]},' for key in new)
        edits.append(Edit(at, at, "".join(pair + gap for pair in pairs)))
    return edits
