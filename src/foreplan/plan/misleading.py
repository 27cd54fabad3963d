"""Plans that would run, but not do what they seem to say. Where that is only likely, it is a warning."""

import re
from collections.abc import Collection, Iterator

from foreplan.errors import Diagnostic
from foreplan.plan import references
from foreplan.plan.findings import Findings, Subject
from foreplan.plan.format.source import Location
from foreplan.plan.format.syntax import COMMANDS, key
from foreplan.plan.model import Acceptance, Assumption, Section, Step, is_nothing
from foreplan.plan.plan import Plan
from foreplan.plan.words import clip, nearest

_UNRESOLVED = ("run", "undo", "probe", "check", "writes", "produces", "uses", "ask", "accept", "instructions")
_WORDING = {
    "not-resolved",
    "input-not-given",
    "not-a-command",
    "curly-quotes",
    "missing-program",
    "bad-value",
}
_BRACES = re.compile(r"(\$?)(\{\{\s*([^{}]*?)\s*+\}\})")
_ACTIVE = ("acceptance", "assumptions", "questions", "inputs")
_QUALIFIERS = {"open", "outstanding", "unresolved", "key", "criteria", "test", "tests", "check", "checks"}
_FENCED = re.compile(r"^ *(`{3,}+|~{3,}+).*?(?:^ *\1|\Z)", re.M | re.S)
_STEP_HEADING = re.compile(r"^### (?:\d+[.)] )?(?:\[.\] |[a-z][\w-]*:).*", re.M)
_PHASE = re.compile(r"(?:phase|stage|step)_\d|(?:more|further|remaining)_steps")


def check(plan: Plan, findings: Findings) -> None:
    names = {("steps", step.id) for step in plan.steps} | {("inputs", item.name) for item in plan.inputs}
    names |= {("answers", question.id) for question in plan.questions}
    if plan.check:
        _braces(findings.about("the plan"), Acceptance(check=plan.check), names)
    for at, step in enumerate(plan.steps):
        if step.waive is None and not step.model_fields_set.isdisjoint(_UNRESOLVED):
            _braces(findings.step(at, step.id), step, names)
    for at, assumption in enumerate(plan.assumptions):
        _braces(findings.assumption(at, assumption), assumption, names)
    if plan.acceptance is not None:
        _braces(findings.about("the acceptance", "acceptance"), plan.acceptance, names)
    for at, section in enumerate(plan.sections):
        _section(findings.about(f'the section "{section.title}"', "sections", at), section)


def tolerable(error: Diagnostic, over: Collection[str]) -> bool:
    """Whether a run that has begun may go on despite an error in its plan. `over` names its ended steps."""
    return error.code == "inert-section" or error.step in over


def inherited(error: Diagnostic, old: Plan, new: Plan, locked: Collection[str]) -> bool:
    """Whether a revision only carries an error over, in a section or in a step that may no longer change."""
    if error.code == "inert-section":
        return old.sections == new.sections
    return error.step in locked and error.code in _WORDING


def _texts(part: Step | Assumption | Acceptance) -> Iterator[tuple[Location, str]]:
    for name in _UNRESOLVED:
        if isinstance(value := getattr(part, name, None), tuple):
            yield from (((name, at), text) for at, text in enumerate(value))
        elif value:
            yield (name,), value


def _braces(it: Subject, part: Step | Assumption | Acceptance, names: set[tuple[str, str]]) -> None:
    """Flag references in fields that never resolve them. Some are not ours, like GitHub's `${{ x }}`."""
    for field, text in _texts(part):
        if "{{" not in text:
            continue
        prose = field[0] in ("ask", "accept", "instructions")
        # Only a warning in the instructions of a planner, which may be told to write references, or of a step
        # with no agent to follow them.
        binding = field[0] != "instructions" or getattr(part, "agent_role", None) not in (None, "planner")
        found = []
        for dollar, whole, inside in _BRACES.findall(text):
            mentioned = references.mentions(whole)
            if mentioned and mentioned[0][0] == references.ITEM:
                found += [(True, whole)] if getattr(part, "for_each", None) else []
            elif mentioned:
                ours = mentioned[0] in names
                found.append((binding and (ours and not dollar if prose else ours or not dollar), whole))
            elif ("inputs", inside) in names:
                found.append((not prose, whole))
        if found:
            sure, whole = max(found, key=lambda pair: pair[0])
            remedy = 'Pass the value in "args", ' + (
                'and read it as a variable: "$NAME".' if field[0] in COMMANDS else "which are shown with it."
            )
            if not prose and field[0] not in COMMANDS:
                remedy = "Write it out: what a step touches is fixed when the plan is approved."
            if field[0] == "writes" and getattr(part, "for_each", None):
                remedy = 'Write out all that any item may change. An item\'s own key "writes" narrows that.'
            message = f'has the reference {clip(whole)} in "{field[0]}", where it stays as text'
            (it.error if sure else it.warn)(field, "not-resolved", message, remedy)


def _section(it: Subject, section: Section) -> None:
    """Flag a prose section that looks as if it were meant to take effect."""
    message = "is only prose, so nothing in it is checked, asked or run"
    text, title = _FENCED.sub("", section.text), key(section.title)
    heading = _STEP_HEADING.search(text) or (_PHASE.match(title) and re.search(r"^### .*", text, re.M))
    if heading:
        remedy = f'If "{clip(heading[0])}" is a step, move it under "## Steps", with no other "##" between. '
        it.error((), "inert-section", message, remedy + 'If it is not, start it with "####".')
    elif section.title == "Notes on questions" and re.search(r"\?\W*$", text, re.M):
        remedy = 'If a question should hold the steps, start its line with "- ". If not, move it to Notes.'
        it.error((), "inert-section", message, remedy)
    elif not section.title.startswith("Notes"):
        words = [word for word in title.split("_") if word not in _QUALIFIERS]
        if meant := next(filter(None, (nearest(word, _ACTIVE, 0.85) for word in words)), None):
            sure = len(words) == 1 and section.text and not is_nothing(section.text.lstrip("-* "))
            remedy = f'If it should take effect, call it "{meant.capitalize()}". '
            remedy += f'If not, call it "Notes on {meant}".'
            (it.error if sure else it.warn)((), "inert-section", message, remedy)
