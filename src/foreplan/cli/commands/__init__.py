"""The commands, and the arguments that several of them take.

A command is a function whose docstring is its help. It returns its exit code, or None for 0, and raises
`ForeplanError` to refuse. It prints through `output`, and under `--json` calls `emit` once.
"""

from pathlib import Path
from typing import Annotated

from foreplan.cli.parsing import Parameter

AsJson = Annotated[bool, Parameter(name="--json", help="Print one JSON document on stdout.")]
Model = Annotated[
    str | None,
    Parameter(name="--model", help="The model or agent for roles that foreplan.toml leaves unset."),
]
Lanes = Annotated[int | None, Parameter(name="--lanes", help="How many steps may run at once.")]
By = Annotated[
    str | None, Parameter(name="--by", help="Who decides, where anyone may. The default is your user name.")
]
PlanFile = Annotated[str, Parameter(help="The plan's file.")]
Out = Annotated[
    Path | None,
    Parameter(name=("--output", "-o"), help="A new file for the plan. The default is plans/DATE-TITLE.md."),
]
FirstWord = Annotated[str, Parameter(help="The run's id. Leave it out if only one can be meant.")]
ImpliedRun = Annotated[str | None, Parameter(help="The run's id. Leave it out if only one can be meant.")]
Env = Annotated[str | None, Parameter(name="--env", help="One of the environments in foreplan.toml.")]
