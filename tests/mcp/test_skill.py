"""After a change to the plan's model, run this file with Python to write the schema again."""

import json
import re
from importlib.resources import files
from pathlib import Path

import jsonschema
import pytest

from foreplan.plan.catalogue import Catalogue
from foreplan.plan.format.syntax import STEP_FIELDS
from foreplan.plan.plan import Plan, read_text
from foreplan.plan.validate import validate

FOLDER = Path(str(files("foreplan.mcp") / "skill"))
SKILL = (FOLDER / "SKILL.md").read_text()
EXAMPLES = re.findall(r"````markdown\n(.*?)````", SKILL, re.DOTALL)


def schema():
    made = Plan.model_json_schema()
    made["properties"]["$schema"] = {"type": "string", "description": "Where editors find this schema."}
    return json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema"} | made, indent=2) + "\n"


def test_the_schema_is_current():
    assert (FOLDER / "plan.schema.json").read_text() == schema(), __doc__


@pytest.mark.parametrize("index", range(2))
def test_each_example_is_valid_and_fits_the_schema(index):
    assert len(EXAMPLES) == 2
    reading = read_text(EXAMPLES[index])
    assert reading.diagnostics + validate(reading.plan, Catalogue(), reading.source) == []
    plan, shape = reading.plan.to_dict() | {"$schema": "plan.schema.json"}, json.loads(schema())
    jsonschema.validate(plan, shape)
    plan["steps"][0]["confrim"] = True
    with pytest.raises(jsonschema.ValidationError, match="confrim"):
        jsonschema.validate(plan, shape)


def test_the_skill_has_the_standard_form_and_every_field():
    name, description = re.match(r"---\nname: (.*)\ndescription: (.*)\n---\n", SKILL).groups()
    assert name == "foreplan" and len(description) <= 1024 and ": " not in description
    assert SKILL.count("\n") < 500
    described = " ".join(re.findall(r"^\| (`.*?) \|", SKILL, re.MULTILINE))
    assert [name for name in STEP_FIELDS if f"`{name}`" not in described] == []


if __name__ == "__main__":
    (FOLDER / "plan.schema.json").write_text(schema())
