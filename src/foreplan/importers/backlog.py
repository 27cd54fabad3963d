"""Backlog.md: a file is one task, with its status in the front matter."""

import re

from foreplan.importers import criteria, frontmatter, records, status
from foreplan.importers.fields import as_list, get, words
from foreplan.importers.outline import Outline
from foreplan.importers.tasks import Task, TaskList


def read(outline: Outline, source: TaskList) -> bool:
    if not frontmatter.has(outline, "id", "title", "status"):
        return False
    head = frontmatter.read(outline, source)
    id = words(get(head, "id"))
    own_fields = any(name in head for name in ("assignee", "created_date", "labels", "dependencies"))
    if not (re.match(r"task-\d", id, re.I) or (own_fields and re.fullmatch(r"[A-Za-z]+-[\d.]+", id))):
        return False
    found = criteria.by_line(outline)
    body = outline.text(range(outline.front.stop, len(outline.lines)))
    task = Task(
        id=id,
        title=words(get(head, "title")),
        line=1,
        text=re.sub(r"(?m)^<!-- [\w:]+:(?:BEGIN|END) -->\n?", "", body),
        accept=[re.sub(r"^#\d+\s+", "", text) for text in found.values()],
    )
    source.format, source.title, source.tasks = "Backlog.md", task.title, [task]
    records.read_state(task, head, source, None)
    task.done_edits += [
        status.tick(outline, node) for node in outline.nodes if node.start in found and status.is_open(node)
    ]
    source.id, source.parent = id, words(get(head, "parenttaskid", "parent"))
    source.needs = [words(need) for need in as_list(get(head, "dependencies"))]
    return True
