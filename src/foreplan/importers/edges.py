"""Order that Markdown task lists spell out: "depends on T004", "T008 blocks T009", arrows and waves."""

import json
import re
from itertools import pairwise

from foreplan.importers.outline import Outline
from foreplan.importers.tasks import Task, TaskList, natural, walk

_NUMBER = r"(?>\d+(?:\.\d+)*)[a-z]?(?![a-z\d%])"
_TO = r"\s?(?:\.\.\.?|…|[-–~]|through|to)\s?"
_REMARK = r"(?:\s*\([^()\d]*\))?"
_NEEDS = r"depend(?:s|ent|ing)?(?: up)? ?on|blocked by"
_AFTER = rf"{_NEEDS}|after|requires?|needs?"
_BEFORE = r"before|blocks?|unblocks|precedes?"
_FIELD = rf"(?:{_AFTER}|depends|dependenc(?:y|ies)|deps?|prerequisites?|依存)\s*[:：]"
_HEDGE = re.compile(r"\b(?:not|no|never|cannot|without|parallel|independent)\b|n['’]t\b", re.I)
_NONE = re.compile(r"(?:none|nothing|n/a|なし)\b", re.I)
_ORDER = re.compile(r"depend|order|ordem|orden|sequenc|critical path|依存|依赖", re.I)


def read_edges(outline: Outline, owners: dict[int, Task], source: TaskList) -> None:
    """Fill in the tasks' `needs`, `free` and `wave`. `owners` gives the task that each line belongs to."""
    names = _Names(source)
    about_order = {
        index
        for node in outline.root.find(lambda node: node.kind == "heading" and _ORDER.search(node.text))
        for index in range(node.start, node.end)
    }
    lines = [re.sub(r"[*`\[\]]|(?<![^\W_])_|_(?![^\W_])", "", line) for line in outline.lines]
    starts = {node.start: node for node in outline.nodes}
    for index, line in enumerate(lines):
        if task := owners.get(index):
            if index in outline.literal:
                continue
            if re.fullmatch(rf"\W*{_FIELD}\s*", line, re.I):  # the ids are listed under the label
                end = starts[index].end if index in starts else len(lines)
                for at in range(index + 1, end):
                    if at not in starts or starts[at].kind != "bullet":
                        break
                    _inside(f"{line} {lines[at].lstrip(' -+')}", at + 1, task, names)
            _inside(line, index + 1, task, names)
        elif index in about_order or index not in outline.literal:
            for clause in re.split(r";|\.\s", line):
                _between(clause, index + 1, names, bare=index in about_order)
    _waves("\n".join(outline.lines), source, names)


class _Names:
    """Finds the tasks that a phrase such as "T004, T007-T009" or "Tasks 1 and 2" names."""

    def __init__(self, source: TaskList) -> None:
        self.source = source
        tasks = list(walk(source.tasks))
        self.tasks = {self.key(task.id): task for task in reversed(tasks)}
        words = {task.id.split(" ")[0] for task in tasks if " " in task.id} or {"task", "step"}
        self.prefix = "T-?" if source.format == "Spec Kit" else rf"(?:{'|'.join(sorted(words))})s?\s*#?"
        optional = self.prefix if source.format == "Spec Kit" else f"(?:{self.prefix}|#)?"
        one = rf"{optional}({_NUMBER})(?:{_TO}(?:{self.prefix})?({_NUMBER}))?"
        self.one = re.compile(one, re.I)
        self.many = re.compile(
            rf"(?<![\w.-]){one}{_REMARK}(?:(?:\s*(?:[,/+&、]|and\b))+\s*{one}{_REMARK})*", re.I
        )

    @staticmethod
    def key(id: str) -> tuple[tuple[int, str], ...]:
        return natural(re.sub(r"^\D+(?=\d)", "", id))

    def explicit(self, phrase: str) -> bool:
        return bool(re.match(self.prefix, phrase, re.I))

    def find(self, phrase: str, line: int | None) -> list[Task]:
        """With a line, names that match no task are noted."""
        found = []
        for match in self.one.finditer(phrase):
            low, high = self.key(match[1]), self.key(match[2] or match[1])
            if line and not (low in self.tasks and high in self.tasks):
                self.source.dangling(match[0], line)
            if low < high:
                found += [task for key, task in reversed(self.tasks.items()) if low <= key <= high]
            elif low in self.tasks:
                found.append(self.tasks[low])
        return found


def _inside(text: str, line: int, task: Task, names: _Names) -> None:
    """Read a line of a task, where the task itself is the subject."""
    for verb in re.finditer(rf"\b(?:({_FIELD})|({_NEEDS})|{_AFTER}|(blocks:?))\s*", text, re.I):
        rest, before = text[verb.end() :], text[max(0, verb.start() - 24) : verb.start()]
        labelled, depends, blocks = verb.groups()  # "Needs:", "depends on", "blocks"; none is set for "after"
        if labelled and _NONE.match(rest) and not re.search(r"\w\s*$", before):
            task.free = True
        phrase = names.many.match(rest)
        if not phrase or _HEDGE.search(" ".join(before.split()[-2:])):
            continue
        # A bare number is a task only where nothing else fits: not in "after 5 seconds" or "requires 3.11".
        ends = not re.match(r"\s*\w", rest[phrase.end() :])
        if not names.explicit(rest) and not (ends and (labelled or depends)):
            continue
        subjects = [task]
        for subject in names.many.finditer(before):
            if subject.end() == len(before.rstrip()) and names.explicit(subject[0]):
                subjects = names.find(subject[0], None)
        others = names.find(phrase[0], line)
        if blocks:
            _link(others, subjects, line, complete=False)
        else:
            _link(subjects, others, line, complete=bool(labelled or depends))


def _between(text: str, line: int, names: _Names, *, bare: bool) -> None:
    """Read a clause outside the tasks, which names both ends."""
    phrases = [phrase for phrase in names.many.finditer(text) if bare or names.explicit(phrase[0])]
    if phrases and re.match(r"\s*(?:is|are) independent\b(?! of)", text[phrases[-1].end() :]):
        for task in names.find(phrases[-1][0], None):
            task.free = True
    gaps = [text[left.end() : right.start()] for left, right in pairwise(phrases)]
    verbs = [re.search(rf"\b(?:({_NEEDS})|({_AFTER})|{_BEFORE})\b", gap, re.I) for gap in gaps]
    for index, (gap, verb) in enumerate(zip(gaps, verbs, strict=True)):
        left, right = phrases[index][0], phrases[index + 1][0]
        if len(gap) > 60 or _HEDGE.search(gap) or not (verb or re.search(r"→|->|⇒", gap)):
            continue
        # In "A blocks B, C blocks D", C starts the next statement.
        if verb and index and verbs[index - 1]:
            left = left.rpartition(",")[2]
        if verb and any(verbs[index + 1 : index + 2]):
            right = right.rpartition(",")[0] or right
        noted = line if names.explicit(left.strip()) else None
        first, second = names.find(left, noted), names.find(right, noted)
        if verb and (verb[1] or verb[2]):
            _link(first, second, line, complete=bool(verb[1]))
        elif not verb and len(gaps) == 1 and first and second and first[0].line > second[0].line:
            message = f'"{left} → {right}" could mean either order; it was left out'
            names.source.note("unclear-edge", message, 'Write it with "depends on".', line)
        else:
            _link(second, first, line, complete=False)


def _link(tasks: list[Task], needs: list[Task], line: int, *, complete: bool) -> None:
    """If `complete`, these are all that the tasks wait for, and the file's order no longer binds them."""
    for task in tasks:
        others = [(need, line) for need in needs if need is not task or len(needs) == len(tasks) == 1]
        task.needs += others
        task.free |= complete and any(need is not task for need, _ in others)


def _waves(text: str, source: TaskList, names: _Names) -> None:
    start = re.search(r'\{\s*"waves"\s*:', text)
    if not start:
        return
    line = text.count("\n", 0, start.start()) + 1
    try:
        block = json.JSONDecoder(parse_float=str).raw_decode(text, start.start())[0]["waves"]
        waves = [list(map(str, wave["tasks"] if isinstance(wave, dict) else wave)) for wave in block]
    except (ValueError, TypeError, KeyError, RecursionError):
        remedy = 'Write it as {"waves": [{"tasks": ["1.1", "1.2"]}]}.'
        source.note("bad-waves", "the waves could not be read, so the file's order was kept", remedy, line)
        return
    for number, wave in enumerate(waves):
        for task in names.find(", ".join(wave), line):
            for leaf in task.leaves():
                if leaf.wave is None or leaf is task:
                    leaf.wave = number
