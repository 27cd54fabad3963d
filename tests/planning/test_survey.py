import re
from typing import Literal

import jsonschema
from pydantic import BaseModel, Field

from foreplan.core.protocols import CallMade, PlanRequest
from foreplan.plan.catalogue import Catalogue, ToolSpec
from foreplan.plan.plan import Plan
from foreplan.planning import briefs, survey
from foreplan.planning.schema import MAX_TYPED_TOOLS, reply_schema


class Part(BaseModel):
    size: Literal["s", "l"]
    parts: list["Part"] = []


class Order(BaseModel):
    part: Part = Field(description="What to make.")
    note: str | None = None


ORDER = ToolSpec(name="order", parameters=Order.model_json_schema(), undo=True)
CALL = {"id": "a", "title": "A", "tool": "order", "args": {"part": {"size": "s", "parts": [{"size": "l"}]}}}


def test_a_tool_with_nested_and_recursive_types_is_spelt_out():
    text = survey.signature(ORDER)
    assert text.startswith('order(part: {size: "s" | "l", parts?: [')
    assert text.endswith("note?: string | null) [once, can be undone] part: What to make.")


def test_the_schema_stands_alone_with_few_tools_or_many():
    for count in (0, MAX_TYPED_TOOLS):
        tools = {"order": ORDER} | {f"t{n}": ToolSpec(name=f"t{n}") for n in range(count)}
        schema = reply_schema(survey.Means.of(Catalogue(tools=tools)), revision=False)
        jsonschema.validate(
            {"title": "T", "goal": "G", "steps": [CALL | {"needs": [], "when": None, "effort": "5s"}]}, schema
        )
        # A tool's own definitions are inlined, and the shared ones are flat, as small servers need.
        parts = schema.pop("$defs")
        assert set(re.findall(r"'\$ref': '(.*?)'", str(schema))) <= {f"#/$defs/{name}" for name in parts}
        assert "$defs'" not in str(schema) and "$ref" not in str(parts)


def test_a_large_tree_is_summarised_with_every_top_folder():
    files = [f"{top}/pkg{n % 500}/module{n}.py" for top in ("api", "web", "zoo") for n in range(5000)]
    text = survey.tree(["README.md", *files])
    assert text.splitlines() == [
        "./: README.md",
        *(f"{top}/: (+5000 files)" for top in ("api", "web", "zoo")),
    ]


def test_a_test_command_whose_program_is_missing_is_not_offered(tmp_path):
    for name in ("uv.lock", "pytest.ini", "go.mod"):
        (tmp_path / name).touch()

    def offered(**options):
        catalogue = Catalogue(has_program={"go"}.__contains__, **options)
        return survey.of_files(tmp_path, catalogue, str)["Test commands"].splitlines()

    python, go = offered()
    assert "cannot run here, since uv is not installed" in python and go == "go test ./..."
    assert offered(setup=True) == ["uv run --frozen pytest", "go test ./..."]


def test_a_revisions_brief_tells_calls_made_from_unsure_ones_and_steps_yet_to_start():
    base = Plan.from_markdown("# T\n## Steps\n### c\n- tool: order")
    calls = [CallMade("a", "order", None, None, True), CallMade("b", "order", None, None, False)]
    request = PlanRequest(goal="G", base=base, calls_made=calls)
    brief = briefs.prompt(request, survey.Means.of(request.catalogue), {})
    assert "- a: order\n- b: order (started, outcome unknown: it may have taken effect)\n" in brief
    assert "Steps that have not started are not listed" in brief
