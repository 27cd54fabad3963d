"""Adds kinds of step to a copy of the source, as docs/architecture.md says to."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
SHOUT = 'shout: Annotated[Text | None, Kind("shout")] = about("Text to say loudly.")'
PLAN = """# Trial

- output: ["{{ steps.loud }}", "{{ steps.sum }}"]

## Steps

### sum: Add up
- total: size(steps.loud) + 1

### loud: Say it
- shout: hello
"""
PROGRAM = """
import json
from foreplan import Plan, Project

plan = Plan.load("trial.md")
assert Plan.from_markdown(plan.to_markdown()) == Plan.from_dict(plan.to_dict()) == plan
project = Project(".")
actions = [step["action"] for step in project.show(plan).to_dict()["steps"]]
project.approve(plan)
print(json.dumps([actions, project.run(plan).output]))
"""


def add_before(path, anchor, lines):
    before, after = path.read_text().split(anchor)
    path.write_text(before + lines + anchor + after)


def test_one_field_declares_a_kind_and_one_that_acts_needs_only_its_code(tmp_path):
    source = shutil.copytree(ROOT / "src/foreplan", tmp_path / "src/foreplan")
    (total,) = re.findall(r"^total: .*", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE)
    add_before(source / "plan/model.py", "    signal: _Name", f"    {total}\n    {SHOUT}\n")
    add_before(
        source / "executors/local.py",
        "if step.run is not None:",
        'if step.shout is not None:\n                return Outcome("ok", step.shout.upper())\n            ',
    )
    (folder := tmp_path / "project").mkdir()
    (folder / "trial.md").write_text(PLAN)

    env = os.environ | {"PYTHONPATH": str(source.parent)}
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM], cwd=folder, env=env, capture_output=True, text=True
    )

    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == [["total", "shout"], ["HELLO", 6]]
