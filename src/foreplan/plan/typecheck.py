"""Follows shapes from the tools' schemas through `value` and `for_each`, to the calls that they feed."""

from functools import partial

from foreplan.plan import conditions, graph, reads, references, shapes
from foreplan.plan.catalogue import Catalogue
from foreplan.plan.findings import Findings, Subject
from foreplan.plan.model import Json, Step
from foreplan.plan.plan import Plan
from foreplan.plan.shapes import Shape
from foreplan.plan.words import suggest

_WAITED = shapes.object_of({"timed_out": {"type": "boolean"}, "data": {}})


def check(plan: Plan, catalogue: Catalogue, before: graph.Edges, findings: Findings) -> None:
    if any(map(_computes, plan.steps)):
        checker = _Checker(plan, catalogue)
        position = {step.id: at for at, step in enumerate(plan.steps)}
        for id in graph.order(before):
            checker.step(findings.step(position[id], id), plan.steps[position[id]])


def _computes(step: Step) -> bool:
    return step.kind.source in ("expression", "clock") or step.for_each is not None


class _Checker:
    def __init__(self, plan: Plan, catalogue: Catalogue) -> None:
        self._tools, self._steps = catalogue.tools, {step.id: step for step in plan.steps}
        self._inputs = {it.name: shapes.of_schema({"type": it.type or "string"}) for it in plan.inputs}
        self._outputs: dict[str, Shape] = {}  # for a step with `for_each`, of one copy

    def step(self, it: Subject, step: Step) -> None:
        spec = self._tools.get(step.tool or "")
        self._outputs[step.id] = declared = shapes.of_schema(step.returns or (spec and spec.returns))
        if step.wait is not None:
            self._outputs[step.id] = declared = _WAITED
        read = (self._steps.get(name) for root, name in reads.mentions(step) if root == "steps")
        if step.waive is not None or not any(other and _computes(other) for other in (step, *read)):
            return
        items = self._expression(it, step, "for_each", step.for_each, {})
        if items.get("type") not in (None, "array"):
            message = f'has a "for_each" that gives {shapes.in_words(items)}, and not a list'
            remedy = "For an object, write .values() or .entries(). For text, write .split(',')."
            it.error("for_each", "bad-type", message, remedy)
        item = shapes.item_of(items)
        self._outputs[step.id] = self._expression(it, step, "value", step.value, item) or declared
        self._expression(it, step, "when", step.when, item)
        for condition in step.expect:
            self._expression(it, step, "expect", condition, item)
        wanted = shapes.of_schema(spec.parameters).get("properties", {}) if spec and not spec.prepares else {}
        for name, value in (step.args or {}).items():
            if shapes.clash(given := self._template(it, step, "args", value, item), wanted.get(name, {})):
                self._clash(it, step, name, value, given, wanted[name])
        for field in ("wait", "signal"):
            given = self._template(it, step, field, getattr(step, field), item)
            if shapes.clash(given, {"type": "string"}):
                message = f'has a "{field}" that is {shapes.in_words(given)}'
                it.error(field, "bad-type", message, "Refer to a part of it.")

    def _template(self, it: Subject, step: Step, field: str, value: Json, item: Shape) -> Shape:
        """Follows each reference in a value. Gives its shape if the value is just that reference."""
        given: Shape = {}
        for found in (found for text in references.templates(value) for found in references.scan(text)):
            if isinstance(found, references.Reference):
                start = item if found.root == references.ITEM else self._named(step, found.root, found.name)
                given = shapes.follow(start, found.path, partial(_missing, it, field))
        return given if references.is_whole(value) else {}

    def _clash(self, it: Subject, step: Step, name: str, text: str, given: Shape, wanted: Shape) -> None:
        ours, theirs = shapes.in_words(given), shapes.in_words(wanted)
        theirs = "a list of another kind" if ours == theirs else theirs
        message = f'calls {step.tool} wrongly: {text} is {ours}, and "{name}" takes {theirs}'
        it.error("args", "bad-arguments", message, 'Refer to a part of it, or reshape it in a "value" step.')

    def _expression(self, it: Subject, step: Step, field: str, expr: str | None, item: Shape) -> Shape:
        from foreplan.plan.cel.inference import infer

        if expr is None or conditions.expression_flaw(expr):
            return {}
        guarded = "has(" in expr  # with has(), an undeclared key may be intended
        try:
            return infer(
                expr, partial(self._named, step), item, partial(_missing, it, field, sure=not guarded)
            )
        except RecursionError:
            return {}

    def _named(self, reader: Step, root: str, name: str) -> Shape:
        if root != "steps" or name not in self._outputs:
            return self._inputs.get(name, {}) if root == "inputs" else {}
        whole = reads.list_of(self._steps[name]) not in (None, reads.list_of(reader))
        return shapes.list_of(self._outputs[name]) if whole else self._outputs[name]


def _missing(it: Subject, field: str, shape: Shape, key: str, sure: bool = True) -> None:
    if "properties" in shape:
        message = f'reads "{key}" in {field}, but that object declares no such key'
        remedy, sure = suggest(key, shape["properties"], "keys"), sure and not shape["additionalProperties"]
    else:
        message = f'reads "{key}" in {field}, but that is {shapes.in_words(shape)}, which has no keys'
        remedy = f"Write .map(x, x.{key}), or .first().{key}." if shape["type"] == "array" else "Remove it."
    (it.error if sure else it.warn)(field, "unknown-key", message, remedy)
