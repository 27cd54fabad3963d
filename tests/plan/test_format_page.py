import re
from pathlib import Path

from foreplan.plan import conditions
from foreplan.plan.catalogue import Catalogue, ToolSpec
from foreplan.plan.format.syntax import STEP_FIELDS
from foreplan.plan.plan import read_text
from foreplan.plan.validate import validate

PAGE = (Path(__file__).parents[2] / "docs" / "plan-format.md").read_text()
CATALOGUE = Catalogue(tools={name: ToolSpec(name=name) for name in ("background_check", "send_offer")})


def test_each_example_is_valid_or_gives_what_the_page_shows():
    examples = re.findall(r"````markdown\n(.*?)````\n(?:\n```(\w+)\n(.*?)\n```)?", PAGE, re.DOTALL)
    assert len(examples) == 4
    for text, kind, shown in examples:
        reading = read_text(text, "plan.md")
        found = reading.diagnostics + validate(reading.plan, CATALOGUE, reading.source, warnings=False)
        assert "\n".join(map(str, found)) == (shown if kind == "text" else "")
        if kind == "json":
            assert read_text(shown).require().digest == reading.plan.digest


def test_the_conditions_are_valid():
    section = PAGE.split("## Conditions")[1].split("\n## ")[0]
    assert [conditions.flaw(expr) for expr in re.findall(r"\| `(.*)` \|", section)] == [None] * 5


def test_every_step_field_is_described():
    assert [name for name in STEP_FIELDS if f"\n| `{name}` |" not in PAGE] == []
