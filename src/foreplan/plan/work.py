"""A hash of what a plan does, whatever its names and prose, so that a copy of it can be recognised.

Two plans do the same *work* if their steps have the same actions, arguments, conditions and checks. Titles,
step ids, prose, order, gates and limits make no difference. Journals keep these hashes, so a change to them
needs a migration.
"""

import hashlib
import re

from foreplan.plan.model import Json, Part, Step
from foreplan.plan.plan import Plan
from foreplan.plan.values import canonical

_INCIDENTAL = {
    *("id", "title", "instructions", "text"),
    *("needs", "after", "affects", "blocks", "uses"),
    *("confirm", "effort", "max_items", "optional", "owner", "queue", "retries", "timeout", "waive"),
    *("approvers", "not_starter"),
}
_UNSET: tuple[Json, ...] = (None, (), {})
_PADDING = re.compile(r"(?<=\{\{)\s+|(?<=\S)\s+(?=\}\})")
_STEP = re.compile(r"""(?<![\w./-])steps(?:\.([\w-]+)|\[\\?['"]([^'"\\]*)\\?['"]\])""")

_recent: dict[str, str] = {}  # cached by digest, since a batch asks once for each row


def work_of(plan: Plan, digest: str) -> str:
    if (work := _recent.get(digest)) is None:
        if len(_recent) >= 64:
            _recent.clear()
        others = [*plan.assumptions, *plan.questions, *filter(None, [plan.acceptance])]
        rest = (_STEP.sub("", canonical(fields)) for part in others if (fields := _essence(part)))
        work = _recent[digest] = _hash("\n".join(sorted([*actions_of(plan).values(), *rest])))
    return work


def actions_of(plan: Plan) -> dict[str, str]:
    """Each step's action as text, by id. References hold the other step's hash, so ids don't matter."""
    written = {step.id: _written(step) for step in plan.steps}
    hashes: dict[str, str] = {}

    def source(match: re.Match[str]) -> str:
        if (id := match[1] or match[2]) not in written:
            return match[0]
        if id not in hashes:
            hashes[id] = _hash(_STEP.sub("", written[id]))
        return hashes[id]

    return {id: _STEP.sub(source, text) if "steps" in text else text for id, text in written.items()}


def _written(step: Step) -> str:
    fields = _essence(step)
    if step.agent_role:  # an agent's prose is its action
        fields |= {"role": step.agent_role, "task": (step.instructions or step.title or step.id).split()}
    text = canonical(fields)
    return _PADDING.sub("", text) if "{{" in text else text


def _essence(part: Part) -> dict[str, Json]:
    fields = vars(part)
    return {name: fields[name] for name in part.model_fields_set - _INCIDENTAL if fields[name] not in _UNSET}


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
