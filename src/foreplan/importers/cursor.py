"""Cursor plans: the tasks are the todos in the front matter, and the body describes them all."""

from foreplan.importers import checks, criteria, frontmatter, records
from foreplan.importers.fields import LINE, as_list, get, words
from foreplan.importers.outline import Outline
from foreplan.importers.tasks import TaskList
from foreplan.plan.words import paragraphs


def read(outline: Outline, source: TaskList) -> bool:
    if not frontmatter.has(outline, "todos"):
        return False
    head = frontmatter.read(outline, source)
    if not (todos := as_list(get(head, "todos"))):
        return False
    source.format, source.title = "Cursor", words(get(head, "name"))
    source.tasks = records.linked(todos, source, head[LINE])
    body = range(outline.front.stop, len(outline.lines))
    source.context = paragraphs(words(get(head, "overview")), outline.text(body))
    source.accept = list(criteria.by_line(outline).values())
    source.verify = checks.closing_sections(outline, body)
    return True
