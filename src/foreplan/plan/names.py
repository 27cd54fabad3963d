"""Checks that each edge, reference and condition names something that will exist."""

import re
from collections.abc import Collection, Iterable, Mapping

from foreplan.plan import conditions, references
from foreplan.plan.catalogue import Catalogue
from foreplan.plan.findings import Subject
from foreplan.plan.format.source import Location
from foreplan.plan.model import NOTHING, Json
from foreplan.plan.plan import Plan
from foreplan.plan.references import ITEM, ROOTS, BadReference
from foreplan.plan.words import clip, listing, nearest, suggest

_KINDS = {"steps": "step", "inputs": "input", "answers": "question"}
_BARE = re.compile(r"!? *steps\.(\w+)(?:\.(\w+))?")
_NEVER_BOOLEAN = ("object", "array", "string", "number", "integer", "null")
_SUGGESTIONS = 50  # each one compares a name with many others


class Names:
    def __init__(self, plan: Plan, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self.steps = {step.id: step for step in plan.steps}
        self.known: Mapping[str, Collection[str]] = {
            "steps": self.steps,
            "inputs": dict.fromkeys(item.name for item in plan.inputs),
            "answers": dict.fromkeys(question.id for question in plan.questions),
        }
        self.waived = {step.id for step in plan.steps if step.waive is not None}
        self.suggestions = 0

    def steps_in(self, it: Subject, field: str, names: Iterable[str]) -> None:
        for at, name in enumerate(names):
            if name not in self.steps:
                message = f'has "{clip(name)}" in {field}, but there is no such step'
                it.error((field, at), "unknown-step", message, self.remedy("steps", name))

    def value(self, it: Subject, field: str, value: Json) -> None:
        for text in references.templates(value):
            for found in references.scan(text):
                if isinstance(found, BadReference):
                    remedy = "A reference is only a path: it takes no filters or arithmetic."
                    it.error(field, "bad-reference", f"has a broken reference: {found}", remedy)
                elif isinstance(found, str):
                    self.other_braces(it, field, found)
                elif found.root == ITEM:
                    if not self.repeats(it):
                        message = f'has {found.text}, but no "for_each", so that is passed on as text'
                        it.warn(field, "not-a-reference", message, 'If it should repeat, add "for_each".')
                else:
                    known = self.exists(it, (field,), found.root, found.name)
                    if known and found.root == "steps" and found.path:
                        self.key(it, field, found.name, str(found.path[0]))

    def other_braces(self, it: Subject, field: str, inside: str) -> None:
        """Braces with no known root may be a slip, or a template that is meant for the tool."""
        first = re.split(r"[.\[\s]", inside)[0]
        message = f"has {{{{ {clip(inside)} }}}}, which is not a reference"
        if self.repeats(it) and nearest(first, [ITEM], 0.8):
            remedy = 'Write a path, such as {{ item.id }}. To work on it, use a "value" step.'
            it.error(field, "bad-reference", message, remedy)
        elif root := nearest(first, ROOTS, 0.8):
            it.error(field, "bad-reference", message, f'Start it with "{root}".')
        elif root := self.root_of(first):
            it.error(field, "bad-reference", message, f"Write {{{{ {root}.{clip(inside)} }}}}.")
        elif first:
            remedy = "It is passed on as text. References start with steps, inputs or answers."
            it.warn(field, "not-a-reference", message, remedy)

    def condition(self, it: Subject, field: Location, expr: str) -> None:
        if flaw := conditions.flaw(expr):
            remedy = "Write CEL with no {{ }}, such as steps.screen.score >= 3 && !inputs.dry_run."
            it.error(field, "bad-condition", f'has an unusable "{field[0]}": {flaw}', remedy)
        else:
            self.read_by(it, field, expr)
            self.boolean(it, field, expr)

    def expression(self, it: Subject, field: Location, expr: str) -> None:
        if flaw := conditions.expression_flaw(expr):
            remedy = "Write CEL with no {{ }}, such as steps.orders.filter(o, o.total > 100)."
            it.error(field, "bad-condition", f'has an unusable "{field[0]}": {flaw}', remedy)
        else:
            self.read_by(it, field, expr)

    def read_by(self, it: Subject, field: Location, expr: str) -> None:
        roots: tuple[str, ...] = (*ROOTS, "output") if field[0] == "expect" else ROOTS
        if self.repeats(it) and field[0] != "for_each":
            roots = (*roots, ITEM)
        for id in conditions.failures(expr):
            self.exists(it, field, "steps", id)
        if field[0] != "value" and conditions.reads_clock(expr):
            remedy = 'Read the time in a step with "value: now()", and refer to that.'
            it.error(field, "bad-condition", f"calls now() in {field[0]}, which only a value may do", remedy)
        for root, name in conditions.variables(expr):
            if root not in roots:
                remedy = f"Its names are {listing(roots)}; put text in quotes."
                if owner := self.root_of(root):
                    remedy = f"Write {owner}.{root}."
                elif root == ITEM:
                    remedy = 'Only a step with "for_each" has an item, and only in its other fields.'
                message = f'reads "{root}" in {field[0]}, which is not defined'
                it.error(field, "bad-condition", message, remedy)
            elif root in ("output", ITEM) or (name is None and root == "inputs"):
                continue
            elif name is None:
                message = f'reads "{root}" as a whole, so what it waits for is unknown'
                it.error(field, "bad-condition", message, f"Name one: {root}.NAME or {root}['NAME'].")
            elif dashed := self.dashed(expr, root, name):
                message = f"reads {root}.{dashed}, which CEL takes for a subtraction"
                it.error(field, "bad-condition", message, f"Write {root}['{dashed}'].")
                return
            elif self.exists(it, field, root, name) and root == "steps":
                for key in re.findall(rf"(?<!has\()\bsteps\.{re.escape(name)}\.(\w++)(?!\()", expr):
                    self.key(it, field, name, key)

    def boolean(self, it: Subject, field: Location, expr: str) -> None:
        if (bare := _BARE.fullmatch(expr)) and bare[1] in self.steps:
            shape: Json = self.shape(bare[1])
            shape = (shape.get("properties") or {}).get(bare[2]) if bare[2] else shape
            if isinstance(shape, dict) and shape.get("type") in _NEVER_BOOLEAN:
                message = f"has `{expr}` in {field[0]}, which is of type {shape['type']}, not true or false"
                remedy = (
                    f'Remove the condition if "needs: {bare[1]}" says enough, or compare it with something.'
                )
                it.error(field, "bad-condition", message, remedy)

    def shape(self, name: str) -> dict[str, Json]:
        """The schema of a step's output, as far as it is declared."""
        step = self.steps[name]
        if step.for_each is not None:  # one item or the whole list, depending on the reader; see `typecheck`
            return {}
        spec = self.catalogue.tools.get(step.tool or "")
        schema = step.returns or (spec and spec.returns) or {}
        return schema if isinstance(schema.get("properties", {}), dict) else {}

    def repeats(self, it: Subject) -> bool:
        step = self.steps.get(it.step or "")
        return step is not None and step.for_each is not None

    def root_of(self, name: str) -> str | None:
        return next((root for root in ROOTS if name in self.known[root]), None)

    def dashed(self, expr: str, root: str, name: str) -> str | None:
        """The known name with a hyphen, such as `a-b`, that CEL would read as a subtraction."""
        match = re.search(rf"\b{root}\.({re.escape(name)}-[\w-]+)", expr)
        return match[1] if match and match[1] in self.known[root] else None

    def exists(self, it: Subject, field: Location, root: str, name: str) -> bool:
        if name not in self.known[root]:
            message = f"refers to {root}.{clip(name)}, but there is no such {_KINDS[root]}"
            remedy = f"Write steps.{name}." if name in self.steps else self.remedy(root, name)
            it.error(field, "bad-reference", message, remedy)
        elif root == "steps" and it.location[:1] == ("assumptions",):
            message = f"refers to steps.{name}, but it is first tried before any step runs"
            it.error(field, "bad-reference", message, 'Use an input, or an "expect" on a step.')
        elif root == "steps" and name in self.waived and it.step not in self.waived:
            message = f"refers to steps.{name}, which is waived and so has no output"
            it.error(field, "bad-reference", message, "Write the value itself, or let that step run.")
        else:
            return True
        return False

    def key(self, it: Subject, field: str | Location, name: str, key: str) -> None:
        """Check the first key of a path into an output whose shape is declared."""
        schema = self.shape(name)
        if (keys := schema.get("properties")) and key not in keys:
            report = it.error if schema.get("additionalProperties") is False else it.warn
            message = f'refers to "{key}" in the output of "{name}", which declares no such key'
            report(field, "unknown-key", message, suggest(key, keys, "keys"))

    def remedy(self, root: str, name: str) -> str:
        self.suggestions += 1
        if self.suggestions > _SUGGESTIONS or name.lower() in NOTHING:
            return "Correct the name, or remove it."
        return suggest(name, self.known[root], f"{_KINDS[root]}s")
