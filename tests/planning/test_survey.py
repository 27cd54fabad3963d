import re
from typing import Literal

import jsonschema
from pydantic import BaseModel, Field

from foreplan.plan.catalogue import Catalogue, ToolSpec
from foreplan.planning import survey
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
