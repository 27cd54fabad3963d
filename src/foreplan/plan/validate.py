"""Everything that can be known to be wrong with a plan before it runs, found in one pass."""

import re
from collections.abc import Collection

from foreplan.errors import Diagnostic
from foreplan.plan import (
    advice,
    approvers,
    compliance,
    globs,
    graph,
    kinds,
    misleading,
    placement,
    reads,
    repeating,
    schemas,
    typecheck,
    waits,
)
from foreplan.plan.catalogue import Catalogue
from foreplan.plan.commands import Commands
from foreplan.plan.durations import seconds
from foreplan.plan.findings import Findings, Subject
from foreplan.plan.format.source import Source
from foreplan.plan.format.syntax import is_id
from foreplan.plan.model import (
    ACCEPTANCE,
    ACTIONS,
    COMPUTED,
    MAX_STEPS,
    NOTHING,
    Acceptance,
    Assumption,
    Step,
    command_of,
)
from foreplan.plan.names import Names
from foreplan.plan.plan import Plan
from foreplan.plan.words import BOOLEANS, clip, listing, suggest

_SEVERAL = re.compile(r"[,;] (?![^{]*\})|(?:\.\w+|[/*]) +\S")  # as in "a, b" and "a.py b.py"
# Several entries written as one, where each is surely a path.
_PATHS = re.compile(r"(?:[^\s,;]*(?:\.[A-Za-z]\w*|[/*])(?:[,;]? +|$)){2,}")
_TEXTS = ("tool", "run", "ask", "undo", "probe", "owner", "waive", "queue", "signal")
# A step that sets no other field needs none of the rarer checks.
_USUAL = {"id", "title", "instructions", "tool", "args", "needs", "after", "effort", "confirm", "retries"}


def validate(
    plan: Plan, catalogue: Catalogue, source: Source | None = None, *, warnings: bool = True
) -> list[Diagnostic]:
    """Every problem, in the file's order."""
    findings = Findings(source or Source(), warnings)
    if len(plan.steps) > MAX_STEPS:
        message = f"has {len(plan.steps):,} steps, and the limit is {MAX_STEPS:,}"
        findings.about("the plan").error("steps", "limit", message, "Split it into several plans.")
    else:
        before = _Validator(plan, catalogue, findings).run()
        compliance.check(plan, catalogue, before, findings)
        misleading.check(plan, findings)
        repeating.check(plan, findings)
        typecheck.check(plan, catalogue, before, findings)
        placement.check(plan, catalogue, findings)
        if warnings:
            advice.give(plan, catalogue, findings)
    return findings.gathered()


class _Validator:
    def __init__(self, plan: Plan, catalogue: Catalogue, findings: Findings) -> None:
        self.plan, self.catalogue, self.findings = plan, catalogue, findings
        self.names = Names(plan, catalogue)
        self.commands = Commands(plan, catalogue)
        self.allowed: set[str] = set()

    def run(self) -> graph.Edges:
        plan, whole = self.plan, self.findings.about("the plan")
        if not plan.title:
            whole.error("title", "no-title", "has no title", "Give it one.")
        if not plan.steps:
            whole.error("steps", "no-steps", "has no steps", 'Add one, such as "### build: Build it".')
        self.names.value(whole, "output", plan.output)
        self.ids("steps", "step", [step.id for step in plan.steps])
        self.ids("inputs", "input", [item.name for item in plan.inputs])
        self.ids("questions", "question", [question.id for question in plan.questions])
        self.ids("assumptions", "assumption", [assumption.id for assumption in plan.assumptions])
        for at, step in enumerate(plan.steps):
            self.step(self.findings.step(at, step.id), step)
        for at, assumption in enumerate(plan.assumptions):
            self.assumption(self.findings.assumption(at, assumption), assumption)
        for at, question in enumerate(plan.questions):
            it = self.findings.about(f'question "{question.id}"', "questions", at)
            self.names.steps_in(it, "blocks", question.blocks)
            namesake = self.names.steps.get(question.id)
            if namesake and (namesake.ask is not None or self.catalogue.confirms(namesake)):
                message = "has the id of a step that also awaits an answer"
                it.error("id", "duplicate-id", message, "Rename one of them.")
        for section in ("out_of_scope", "decisions"):
            if not all(getattr(plan, section)):
                whole.error(section, "empty-field", f"has an empty entry in {section}", "Remove it.")
        if plan.check:
            self.verification(whole, Acceptance(check=plan.check))
        if plan.acceptance is not None:
            self.acceptance(self.findings.about("the acceptance", "acceptance"), plan.acceptance)
        for at, item in enumerate(plan.inputs):
            if item.default is not None and not item.allows(item.default):
                it = self.findings.about(f'input "{item.name}"', "inputs", at)
                it.error("default", "bad-value", "has a default that is not among its choices", "Add it.")
        before = graph.edges(plan.steps)
        self.cycles(before)
        return before

    def ids(self, section: str, kind: str, names: Collection[str | None]) -> None:
        first: dict[str | None, int] = {}
        for at, name in enumerate(names):
            if name is None:
                continue
            reserved = name == ACCEPTANCE and kind == "step" and self.plan.acceptance is not None
            if first.setdefault(name, at) == at and is_id(name) and len(name) <= 200 and not reserved:
                continue
            it = Subject(
                self.findings, f'{kind} "{clip(name)}"', (section, at), name if kind == "step" else None
            )
            if first[name] != at:
                line = self.findings.source.line(section, first[name])
                other = f"the {kind} at line {line}" if line else f"an earlier {kind}"
                it.error("id", "duplicate-id", f"has the same id as {other}", "Rename one of them.")
            elif reserved:
                it.error("id", "duplicate-id", "has the id that the Acceptance section takes", "Rename it.")
            else:
                it.error("id", "bad-id", "has an invalid id", "Use up to 200 letters, digits, _ and -.")

    def cycles(self, before: graph.Edges) -> None:
        loops = graph.cycles(before)
        position = {step.id: at for at, step in enumerate(self.plan.steps)} if loops else {}
        for loop in loops:
            it, step = self.findings.step(position[loop[0]], loop[0]), self.plan.steps[position[loop[0]]]
            path = " -> ".join(loop if len(loop) <= 20 else [*loop[:10], "...", *loop[-5:]])
            remedy = "Each waits for the next, by needs, after or a reference. Remove one of those."
            if len(loop) == 2 and step.expect:
                remedy += ' In expect, its own result is called "output".'
            field = "needs" if loop[1] in step.needs else "after" if loop[1] in step.after else "args"
            it.error(field, "cycle", f"is in a cycle: {path}", remedy)

    def step(self, it: Subject, step: Step) -> None:
        self.names.steps_in(it, "needs", step.needs)
        if step.after:
            self.names.steps_in(it, "after", step.after)
        if step.tool is None or not _USUAL.issuperset(step.model_fields_set):
            self.contradictions(it, step)
            if step.waive is None:
                self.action(it, step)
                self.verification(it, step)
            else:  # a waived step will not run, but its references still make edges
                for at, expr in enumerate(step.expect):
                    self.names.condition(it, ("expect", at), expr)
            if step.when is not None:
                self.names.condition(it, ("when",), step.when)
            for name in COMPUTED:
                if (expr := getattr(step, name)) is not None:
                    self.names.expression(it, (name,), expr)
        if step.tool is not None and step.waive is None:
            self.call(it, step)
        for name, value in reads.templated(step).items():
            self.names.value(it, name, value)

    def contradictions(self, it: Subject, step: Step) -> None:
        """Fields that contradict each other, or that could have no effect."""
        actions = [name for name in ACTIONS if getattr(step, name) is not None]
        if len(actions) > 1:
            message = f"has more than one action: {listing(actions)}"
            it.error(actions[1], "two-actions", message, "Keep one, or split the step.")
        kind = step.agent_role or step.action
        only_reads = step.agent_role in ("researcher", "reviewer")
        for name, remedy in kinds.PARTICULAR.items():
            if getattr(step, name) and (name not in step.kind.takes or (only_reads and name == "writes")):
                it.error(name, "misplaced-field", f'cannot have "{name}", as its kind is {kind}', remedy)
        for name in _TEXTS:
            if getattr(step, name) == "":
                it.error(name, "empty-field", f'has an empty "{name}"', "Give it a value, or remove it.")
        if BOOLEANS.get(reason := (step.waive or "").lower().rstrip(".")) is False or reason in NOTHING:
            message = f'has "waive: {step.waive}", but any "waive" keeps a step from running'
            it.error("waive", "bad-value", message, "Remove the field, or say why the step need not run.")
        if step.task and not re.search(r"\S#(\S|$)", step.task):
            message = 'has a "task" that is not FILE#NAME, a task to mark done in an imported list'
            it.error("task", "bad-value", message, "Write what is to be done as the step's instructions.")
        if step.effect == "read" and (command_of(step, "undo") or command_of(step, "probe")):
            message = "changes nothing, so it has nothing to undo or probe"
            it.error("effect", "misplaced-field", message, 'Remove "effect: read", or the undo and probe.')
        for name, group in approvers.misspelt(step.approvers, self.catalogue.groups):
            message = f'has the approver "{clip(name)}", which is no group'
            it.error("approvers", "bad-value", message, f'Did you mean "{group}"?')
        if step.gated and step.confirm is False:
            message = 'has "confirm: no", and says who is to confirm it'
            it.error("confirm", "misplaced-field", message, "Remove one of them.")
        if step.always and not step.after:
            remedy = 'Name in "after" the steps that it follows even when they fail.'
            it.error("always", "misplaced-field", 'has "always" but no "after"', remedy)
        if step.timeout is not None and not seconds(step.timeout):
            it.error("timeout", "bad-value", "has a timeout of zero", "Give it time to run, such as 30s.")
        if step.returns is not None and (flaw := schemas.flaw(step.returns)):
            remedy = 'Write a JSON Schema, such as {"type": "object", "required": ["id"]}.'
            it.error("returns", "bad-schema", f'has an unusable "returns": {flaw}', remedy)
        for name in ("writes", "produces", "uses"):
            for at, entry in enumerate(getattr(step, name)):
                if not entry or not entry.isprintable():
                    message = f'has an empty or unprintable entry in "{name}"'
                    it.error((name, at), "bad-value", message, "Correct it, or remove it.")
                elif name == "writes" and (flaw := globs.flaw(entry)):
                    remedy = "Give a path or glob from the project's root, such as src/auth/**."
                    it.error((name, at), "bad-path", f'writes "{clip(entry)}", which {flaw}', remedy)
                elif _SEVERAL.search(entry):
                    message = f'has "{clip(entry)}" in "{name}", which is read as one entry'
                    sure = re.search("[,;] ", entry) if name == "uses" else _PATHS.fullmatch(entry)
                    report = it.error if sure else it.warn
                    report((name, at), "bad-value", message, "If it is several, write `one`, `two`.")

    def action(self, it: Subject, step: Step) -> None:
        if step.tool is None and step.kind.restricted:
            self.allow(it, step.action, f"role:{step.agent_role}" if step.agent_role else step.action)
        if step.agent_role and step.owner and step.owner not in self.catalogue.agents:
            remedy = suggest(step.owner, self.catalogue.agents, "configured agents")
            remedy += ' For work that a person does, use "ask".'
            it.error("owner", "unknown-agent", f'is owned by "{step.owner}", which is not an agent', remedy)
        if step.wait is not None:
            waits.check(it, step)
        if step.run is not None:
            for name in ("run", "undo", "probe"):
                if command := command_of(step, name):
                    self.commands.examine(it, (name,), command, step)
            self.variables(it, step)

    def variables(self, it: Subject, part: Step | Acceptance | Assumption) -> None:
        for key in part.args or ():
            if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", key):
                message = f'has the argument "{clip(key)}", which cannot name an environment variable'
                it.error("args", "bad-arguments", message, "Use letters, digits and _.")

    def call(self, it: Subject, part: Step | Assumption) -> None:
        name = part.tool or ""
        spec = self.catalogue.tools.get(name)
        self.allow(it, "tool", f"tool:{name}")
        if spec is None:
            remedy = suggest(name, self.catalogue.tools, "tools")
            if not self.catalogue.tools:
                remedy += ' Name their files under "tools" in foreplan.toml.'
            it.error("tool", "unknown-tool", f'calls "{clip(name)}", which is not a tool', remedy)
            return
        if isinstance(part, Assumption) and spec.effect != "read":
            message = f"calls {name}, which is not a read tool"
            it.error("tool", "bad-effect", message, "An assumption is tried many times, so use one that is.")
        elif isinstance(part, Step) and part.effect and part.effect != self.catalogue.effect(part):
            message = f"lowers the effect of {name} from {spec.effect} to {part.effect}"
            it.error("effect", "bad-effect", message, 'Remove "effect": a tool declares its own.')
        if (it.step, "args") not in self.findings.source.unread:
            for problem, remedy in schemas.argument_problems(spec.parameters, part.args or {}):
                it.error("args", "bad-arguments", f"calls {name} wrongly: {problem}", remedy)

    def verification(self, it: Subject, part: Step | Acceptance | Assumption) -> None:
        for at, command in enumerate(part.check):
            self.allow(it, ("check", at), "run")
            self.commands.examine(it, ("check", at), command, part)
        for at, expr in enumerate(part.expect):
            self.names.condition(it, ("expect", at), expr)
        for at, criterion in enumerate(() if isinstance(part, Assumption) else part.accept):
            self.allow(it, ("accept", at), "role:reviewer")
            if not criterion:
                it.error(("accept", at), "empty-field", 'has an empty "accept"', "Say what must be true.")

    def acceptance(self, it: Subject, acceptance: Acceptance) -> None:
        self.names.value(it, "args", acceptance.args)
        self.verification(it, acceptance)
        self.variables(it, acceptance)
        if acceptance.args is not None and not acceptance.check:
            it.error("args", "misplaced-field", 'has "args" but no check', "Add a check, or remove them.")

    def assumption(self, it: Subject, assumption: Assumption) -> None:
        self.names.steps_in(it, "affects", assumption.affects)
        self.names.value(it, "args", assumption.args)
        self.verification(it, assumption)
        if not assumption.text and not assumption.id:
            it.error("text", "empty-field", "says nothing", "Say what is assumed, or remove it.")
        if assumption.timeout is not None and assumption.otherwise != "hold":
            remedy = 'Add "else: hold", or remove it.'
            it.error("timeout", "misplaced-field", 'has a "timeout", but does not hold its steps', remedy)
        elif not assumption.deadline:
            it.error("timeout", "bad-value", "has a timeout of zero", "Give it time to wait, such as 10m.")
        if assumption.otherwise == "hold" and not assumption.check and assumption.tool is None:
            message = 'has "else: hold", but nothing to try again'
            it.error("else", "missing-field", message, "Add a check, or a tool and what to expect of it.")
        if assumption.tool is not None:
            self.call(it, assumption)
            if any(rule.governs(assumption.tool) for rule in self.catalogue.rules):
                message = f"calls {assumption.tool}, which has a policy that only a step can be held to"
                it.error("tool", "policy", message, "Use another tool, or call this one in a step.")
            if not assumption.expect:
                message = "calls a tool but expects nothing of it"
                it.error("tool", "missing-field", message, "Add a condition such as - expect: `output.open`.")
        elif assumption.expect or (assumption.args is not None and not assumption.check):
            name = "expect" if assumption.expect else "args"
            it.error(
                name, "misplaced-field", f'has "{name}" but no tool', "Name a read tool, or use a check."
            )
        else:
            self.variables(it, assumption)

    def allow(self, it: Subject, field: str | tuple[str, int], use: str) -> None:
        if use in self.allowed or self.catalogue.allows(use):
            self.allowed.add(use)
            return
        why = f" for its {field[0]}" if isinstance(field, tuple) else ""
        remedy = f'Change the plan, or add "{use}" to "allow" in foreplan.toml, which has '
        remedy += f"{listing(self.catalogue.allow, 20) or 'nothing'}."
        it.error(field, "not-allowed", f'needs "{use}"{why}, which this project does not allow', remedy)
