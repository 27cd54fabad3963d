"""How a heading or an item names itself: "T002", "Task 2", "Phase B" or "2."."""

import re
from collections import Counter

from foreplan.importers.outline import Node

TASK_WORDS = (
    "task|subtask|step|story|ticket|tarefa|passo|tarea|paso|tâche|étape|aufgabe|schritt|stap|taak"
    "|krok|zadanie|задача|шаг|タスク|ステップ|任务|任務|步骤|步驟|작업"
)
PHASE_WORDS = (
    "phase|stage|milestone|sprint|part|chunk|wave|slice|epic|iteration|week|day|pr|commit|etapa|fase|etap"
    "|этап|фаза|フェーズ|阶段|階段|단계"
)
_UNIT = re.compile(f"{TASK_WORDS}|{PHASE_WORDS}")
_NOT_WORK = re.compile(
    r"option|alternative|approach|risk|question|example|appendix|decision|scenario|case|requirement|finding|v"
)
# T001, T-12a or T1.2, but not the range T001-T005.
SPEC_ID = re.compile(r"[\W_]*(T-?\d+(?:\.\d+)*[a-z]?)(?![a-zA-Z\d]|\s?(?:[-–]|\.\.)\s?T-?\d)")
# An optional word, then a number that is not a year, a letter or a Roman numeral: "Task 2", "Step B:".
_LABEL = re.compile(
    r"[\W_]*(?:(?:(?i:implementation|user)\s+)?([^\W\d_]+)[\s#-]*)?"
    r"((?!20\d\d\s)\d{1,6}(?:\.\d+)*[a-z]?|(?<=\s)(?:[A-Z]|[IVX]+)(?=\s*[-–—:.)]))(?![a-zA-Z\d]|-\w)"
)
_ILLUSTRATION = re.compile(
    r"[\W\d]*(?:(?:\w+ ){0,2}(?:examples?|walk-?through)|usage|how it works|user (?:flow|journey)s?"
    r"|(?:example|sample|scenario)\b.*|(?:worked|usage) example.*|alternatives(?: considered)?)\W*",
    re.I,
)


def label(node: Node) -> tuple[str, str, str]:
    """The word, the number and the rest of "Task 2: Add the model", "T002 Add..." or "2. Add..."."""
    if match := SPEC_ID.match(node.text):
        return "", match[1], node.text[match.end() :]
    if match := _LABEL.match(node.text):
        word, rest = (match[1] or "").lower(), node.text[match.end() :]
        punctuated = re.match(r"[*_]*\s*[-–—:：.)]", rest)
        heading = node.kind == "heading"
        if word:
            is_label = bool(_UNIT.fullmatch(word) or (punctuated and heading))
        else:
            is_label = bool(punctuated) or heading or "." in match[2]
        if is_label:
            return word, match[2], rest
    return "", node.number, node.text


def is_illustration(node: Node) -> bool:
    """Whether it stands in a worked example or the like, whose steps are not work to do."""
    headings = (above for above in node.above() if above.kind == "heading" and above.depth > 1)
    return any(_ILLUSTRATION.fullmatch(it.text) and not _UNIT.fullmatch(label(it)[0]) for it in headings)


def series(home: Node) -> list[Node]:
    """The outermost numbered headings that share a word, in any language, or have none."""
    headings = home.find(
        lambda node: node.kind == "heading" and label(node)[1] and not _NOT_WORK.fullmatch(label(node)[0])
    )
    headings = [node for node in headings if not is_illustration(node)]
    for word, count in Counter(label(node)[0] for node in headings).most_common(1):
        if count > 1 or not word:
            return [node for node in headings if label(node)[0] == word]
    return []
