"""What a plan does, apart from how it is named and described, so that a copy can be known for one.

Two plans do the same work if they make the same calls, run the same commands and give agents the same
instructions. Titles, step ids, prose, order, conditions, checks, gates and limits make no difference, nor
does a question or a `read` command whose output goes into no call. Journals keep these hashes, so a change
to them needs a migration.
"""

import hashlib
import re

from foreplan.plan.model import Plan, Step
from foreplan.plan.values import canonical

_PADDING = re.compile(r"(?<=\{\{)\s+|(?<=\S)\s+(?=\}\})")
_STEP = re.compile(r"""(?<=\{\{)steps(?:\.([^\s.\[}]+)|\[\\?['"](.*?)\\?['"]\])""")


_recent: dict[str, str] = {}  # by digest; a batch asks for each of its rows


def work_of(plan: Plan, digest: str) -> str:
    if (work := _recent.get(digest)) is None:
        if len(_recent) >= 64:
            _recent.clear()
        work = _recent[digest] = _work(plan)
    return work


def _work(plan: Plan) -> str:
    actions = actions_of(plan)
    acting = (step for step in plan.steps if step.ask is None and not (step.run and step.effect == "read"))
    answers = sorted(canonical(question.answer) for question in plan.questions if question.answer is not None)
    return _hash("\n".join([*sorted(actions[step.id] for step in acting), *answers]))


def actions_of(plan: Plan) -> dict[str, str]:
    """By step id. A reference to another step stands for that step's action, and not for its id."""
    written = {step.id: _written(step) for step in plan.steps}
    hashes: dict[str, str] = {}

    def source(match: re.Match[str]) -> str:
        if (id := match[1] or match[2]) not in hashes:
            hashes[id] = _hash(_STEP.sub("", written.get(id, id)))
        return hashes[id]

    return {id: _STEP.sub(source, text) if "{{" in text else text for id, text in written.items()}


def _written(step: Step) -> str:
    task = " ".join((step.instructions or step.title or step.id).split()) if step.agent_role else None
    text = canonical([step.tool, step.run, step.agent_role, task, step.ask, step.args or {}])
    return _PADDING.sub("", text) if "{{" in text else text


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
