"""The JSON formats: Task Master, Ralph and beads."""

import json
import re
from collections.abc import Collection
from textwrap import indent

from foreplan.importers import criteria
from foreplan.importers.outline import Outline
from foreplan.importers.tasks import MAX_DEPTH, Task, TaskList, clean, natural, walk
from foreplan.plan.model import Json
from foreplan.plan.words import paragraphs

Record = dict[str, Json]

_LINE = "\0"  # the key under which each object holds its line
_TOKEN = re.compile(
    r'(?P<string>"(?:[^"\\]|\\.)*+"?)|(?P<comment>//[^\n]*|/\*.*?(?:\*/|\Z))|[{}\[\],\n]|[^\s"{}\[\],/]+|/',
    re.S,
)
_DONE = {"done", "complete", "completed", "closed", "finished", "passed", "true", "yes"}
_CANCELLED = {"cancelled", "canceled", "wontfix", "wontdo"}
_STATES = ("status", "passes", "done", "complete", "completed")
_NEEDS = ("dependencies", "dependson", "blockedby")
_ACCEPT = ("acceptancecriteria", "acceptance")
_READ = {"id", "title", "status", "passes", "subtasks", "priority", *_NEEDS, *_ACCEPT}
# People, dates and counters say nothing of the work, and `owner` is often an e-mail address.
_BOOKKEEPING = re.compile(
    r"|owner|assignee|author|sender|type|issueid|parentid|contenthash|sourcerepo|lastmodified|\w*count"
    r"|(created|updated|closed|started|deleted|completed)(at|by)?"
)


def read(text: str, source: TaskList) -> None:
    values = _parse(text, source)
    array = len(values) == 1 and isinstance(values[0], list)
    records = _objects(values[0] if array else values)
    if len(values) == 1 and records and not array and not ("id" in records[0] and "status" in records[0]):
        _document(records[0], source)
    elif any(_get(record, "passes") is not None for record in records):
        source.format, source.tasks = "Ralph", _stories(records, source)
    elif any(
        "id" in record and "title" in record and ("issue_type" in record or not array) for record in records
    ):
        source.format, source.tasks = "beads", _issues(records, source)
    elif records and all(_get(record, "title", "description") for record in records):
        source.format, source.tasks = "Ralph", _stories(records, source)


def _parse(text: str, source: TaskList) -> list[Json]:
    """Every value in the text. Comments and trailing commas pass, and 31.10 keeps its zero."""
    pieces: list[str] = []
    line, depth, comma = 1, 0, None
    for match in _TOKEN.finditer(text):
        token = match[0]
        breaks = token.count("\n")
        if token == "\n" or match["comment"]:
            pieces.append("\n" * breaks)
        else:
            depth += (token in ("{", "[")) - (token in ("}", "]"))
            if depth > 100:
                raise source.error("bad-json", "the JSON is nested more than 100 deep", "Flatten it.", line)
            if token in ("}", "]") and comma is not None:
                pieces[comma] = ""
            if token == "{":
                pieces.append(f"{{{json.dumps(_LINE)}:{line}")
                token = ","
            comma = len(pieces) if token == "," else None
            pieces.append(token)
        line += breaks
    text = " ".join(pieces).rstrip()
    decoder = json.JSONDecoder(
        parse_float=lambda text: text.removesuffix(".0"), parse_int=str, parse_constant=str, strict=False
    )
    values, end = [], 0
    while start := re.compile(r"\S").search(text, end):
        try:
            value, end = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            remedy = "Mend the JSON at or just before this line, then import it again."
            raise source.error(
                "bad-json", f"this is not valid JSON: {error.msg}", remedy, error.lineno
            ) from None
        values.append(value)
    return values


def _document(document: Record, source: TaskList) -> None:
    source.title = _words(_get(document, "title", "project", "projectname", "name"))
    if "steps" in document:
        raise source.error("already-a-plan", "this is already a Foreplan plan", "Run it as it is.")
    # Ralph's many dialects name the list freely, but agree on `passes`.
    passing = [
        v for v in document.values() if isinstance(v, list) and any("passes" in s for s in _objects(v))
    ]
    stories = next(iter(passing), _get(document, "userstories", "stories"))
    listed = stories or _get(document, "tasks")
    if isinstance(listed, list):
        source.format = "Ralph" if stories else "Task Master"
        source.tasks = (_stories if stories else _linked)(listed, source, int(document[_LINE]))
        source.context = _details({key: value for key, value in document.items() if value is not listed})
        return
    source.format = "Task Master"
    tags = {key: tag for key, tag in document.items() if isinstance(tag, dict) and _list(_get(tag, "tasks"))}
    for name, tag in tags.items():
        tasks = _linked(_list(_get(tag, "tasks")), source, int(tag[_LINE]))
        source.tasks += tasks
        if len(tags) > 1:  # ids restart in each tag
            for task in walk(tasks):
                task.id = f"{clean(name)}-{task.id}"


def _stories(stories: list[Json], source: TaskList, line: int = 1) -> list[Task]:
    tasks = _linked(stories, source, line)
    ranks = {task: _rank(story) for task, story in zip(tasks, stories, strict=True)}
    return sorted(tasks, key=ranks.__getitem__)


def _rank(record: Json) -> float:
    priority = _words(_get(record, "priority")).lower() if isinstance(record, dict) else ""
    if number := re.fullmatch(r"p?(-?\d+(?:\.\d+)?)", priority):
        return float(number[1])
    return {"critical": 0, "high": 1, "medium": 2, "low": 3}.get(priority, float("inf"))


def _linked(entries: list[Json], source: TaskList, line: int) -> list[Task]:
    """Nested tasks whose dependencies are ids: a sibling's if there is one, else any task's."""
    written: list[tuple[Task, str, str]] = []

    def level(entries: list[Json], prefix: str, line: int, finished: str | None) -> list[Task]:
        tasks = []
        declared = any(_get(record, *_NEEDS) is not None for record in _objects(entries))
        for position, entry in enumerate(entries, 1):
            record = entry if isinstance(entry, dict) else {_LINE: line, "title": entry}
            task = _task(record, source, str(position), finished)
            if not task.id.startswith(prefix):
                task.id = prefix + task.id
            task.free = declared
            task.children = level(_list(_get(record, "subtasks")), f"{task.id}.", task.line, task.finished)
            for need in _list(_get(record, *_NEEDS)):
                names = _words(_get(need, "id") if isinstance(need, dict) else need)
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
    latest = {_words(record.get("id")) or record[_LINE]: record for record in records}
    live = {}
    for id, record in latest.items():
        if record.get("status") == "tombstone" or record.get("_type", "issue") != "issue":
            source.note(
                "dropped", f'"{id}" is deleted or is not an issue; it was left out', line=int(record[_LINE])
            )
        else:
            live[id] = record
    ids = sorted(live, key=lambda id: (_rank(live[id]), _words(live[id].get("created_at")), natural(id)))
    tasks = {id: _task(live[id], source, id, None) for id in ids}
    parents: dict[Task, Task] = {}
    for id, task in tasks.items():
        task.free = True
        for link in _objects(_list(live[id].get("dependencies"))):
            kind = _get(link, "type", "deptype", "dependencytype")
            name = _words(_get(link, "dependsonid", "id"))
            if kind not in ("blocks", "parent-child", None):
                continue
            if name not in tasks:
                source.dangling(name, task.line)
            elif kind == "parent-child":
                parents.setdefault(task, tasks[name])
            else:
                task.needs.append((tasks[name], task.line))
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
    title = _words(_get(record, "title", "name"))
    description = _words(_get(record, "description"))
    accept = re.sub(r"(?m)^\s*[-*+]\s+(\[.\]\s+)?", "", _words(_get(record, *_ACCEPT))).split("\n")
    task = Task(
        id=_words(_get(record, "id")) or id,
        title=title or description,
        line=int(record[_LINE]),
        text=paragraphs(description if title else "", _details(record, _READ | {"description", "name"})),
        accept=list(filter(str.strip, [*accept, *criteria.by_line(Outline(description)).values()])),
    )
    if not task.title:
        remedy = "Say what to do, or remove the step."
        source.note("untitled", f"{task.id} has no title or description", remedy, task.line)
    states = {_key(_words(_get(record, name))) for name in _STATES} - {""}
    if _get(record, "passes") is False:
        states -= _DONE
    elif not states:
        task.finished = inherited
    if states & (_DONE | _CANCELLED):
        task.finished = "done" if states & _DONE else "cancelled"
    elif "deferred" in states:
        source.note("deferred", f"{task.id} is deferred, but will run", 'Add "waive" to skip it.', task.line)
    return task


def _details(record: Record, skip: Collection[str] = ()) -> str:
    """The record's other fields as labelled text, so that no dialect's field is lost."""
    parts = []
    for key, value in record.items():
        if _key(key) in skip or _BOOKKEEPING.fullmatch(_key(key)) or not (text := _words(value)):
            continue
        label = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", clean(key)).strip().capitalize()
        parts.append(f"{label}:\n{text}" if "\n" in text or isinstance(value, list) else f"{label}: {text}")
    return paragraphs(*parts)


def _words(value: Json) -> str:
    if isinstance(value, dict):
        return _details(value)
    if isinstance(value, list):
        return "\n".join("- " + indent(text, "  ")[2:] for text in map(_words, value) if text)
    return "" if value is None else clean(str(value)).strip()


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


def _get(record: Record, *names: str) -> Json:
    """The first of these fields that is set, however it is cased or joined."""
    fields = {_key(key): value for key, value in record.items()}
    return next((fields[name] for name in names if fields.get(name) is not None), None)


def _list(value: Json) -> list[Json]:
    return value if isinstance(value, list) else [] if value in (None, "") else [value]


def _objects(values: list[Json]) -> list[Record]:
    return [value for value in values if isinstance(value, dict)]
