"""The YAML at the head of a Markdown file, as a record that knows where its values stand."""

import json
import re

import yaml

from foreplan.importers.fields import LINE, PLACES, Record
from foreplan.importers.outline import Outline
from foreplan.importers.tasks import MAX_DEPTH, TaskList
from foreplan.plan.model import Json

# The tools themselves write values such as `content: Step 1: add it`, which YAML forbids.
_UNQUOTED = re.compile(
    r"(?m)^([ \t]*(?:- )?[\w-]+: +|[ \t]*- (?![\w-]+:))([`@*%].*|[^\s\"'\[{|>].*:(?: .*)?)$"
)


def has(outline: Outline, *keys: str) -> bool:
    head = "\n".join(outline.lines[index] for index in outline.front)
    return all(re.search(rf"(?m)^{key}:", head) for key in keys)


def read(outline: Outline, source: TaskList) -> Record:
    text = "\n".join(outline.lines[index] for index in outline.front[1:-1])
    first = outline.front.start + 1
    try:
        try:
            root = yaml.compose(text, yaml.BaseLoader)
        except yaml.YAMLError:
            root = yaml.compose(_UNQUOTED.sub(lambda it: it[1] + json.dumps(it[2]), text), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", "it cannot be read")
        message = f"the front matter is not valid YAML: {problem}"
        remedy = "Mend it at or just before this line, then import it again."
        raise source.error("bad-yaml", message, remedy, first + 1 + (mark.line if mark else 0)) from None
    seen: set[yaml.Node] = set()

    def value(node: yaml.Node, depth: int) -> Json:
        if isinstance(node, yaml.ScalarNode):
            return None if node.value in ("null", "~") and not node.style else node.value
        if node in seen or depth > MAX_DEPTH:  # an alias could repeat it without end
            return None
        seen.add(node)
        if isinstance(node, yaml.SequenceNode):
            return [value(item, depth + 1) for item in node.value]
        record: Record = {LINE: first + node.start_mark.line + 1, PLACES: {"": place(node.start_mark)}}
        for key, item in node.value:
            if isinstance(key, yaml.ScalarNode):
                record[key.value] = value(item, depth + 1)
                record[PLACES][key.value] = place(item.start_mark), place(item.end_mark)
        return record

    def place(mark: yaml.Mark) -> int:
        return outline.offsets[min(first + mark.line, len(outline.lines))] + mark.column

    return value(root, 0) if isinstance(root, yaml.MappingNode) else {LINE: 1, PLACES: {}}
