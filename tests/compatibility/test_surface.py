"""The public surface only grows. After adding to it, run this file to add the new lines to surface.txt."""

import asyncio
import dataclasses
import inspect
import re
import typing
from pathlib import Path

import msgspec
from pydantic import BaseModel

import foreplan
from foreplan import cli, testing
from foreplan.cli import parsing
from foreplan.core.config import Config
from foreplan.core.events import KINDS
from foreplan.core.protocols import Place, Trace
from foreplan.core.state import Spending
from foreplan.mcp.server import server
from foreplan.plan.catalogue import Catalogue, ToolSpec
from foreplan.project.queue import Queued
from foreplan.views.activity import Activity
from foreplan.views.checks import CheckResult
from foreplan.views.decisions import DecisionRecord
from foreplan.views.drafts import Draft
from foreplan.views.listing import Overview, PlanSummary, RunSummary
from foreplan.views.log import Log
from foreplan.views.project import Capabilities, Setup
from foreplan.views.report import Report
from foreplan.views.review import Approval, Changes, Review
from foreplan.views.story import Entry

SNAPSHOT = Path(__file__).with_name("surface.txt")
PRIVATE = re.compile(
    r"\.(_|model_)|Attempt\.(code|token|form|landing_checks)|Outcome\.(of|commit|alive|after|reason|output_known)"
    r"|Step\.(action|kind|agent_role|deadline)"
)
# Public members of values that programs are handed, whose classes they cannot import.
HANDED = {
    "RunResult.usage": (Spending, "calls input_tokens cached_tokens output_tokens usd unpriced"),
    "Project.check()": (CheckResult, "ok digest diagnostics trials to_dict"),
    "Project.approval()": (Approval, "state by at reason"),
    "Project.capabilities()": (Capabilities, "tools policies agents to_dict"),
    "Project.decide()": (DecisionRecord, "decision digest by at why to_dict"),
    "Project.diff()": (Changes, "digest cause to_dict"),
    "Project.draft()": (Draft, "path plan digest usage diagnostics to_dict"),
    "Project.init()": (Setup, "path written to_dict"),
    "Project.log()": (Log, "run entries printed to_dict"),
    "Project.log().entries[]": (Entry, "at step kind text"),
    "Project.lookup()": (RunSummary, "id title path inputs state reason prompts ended live"),
    "Project.overview()": (Overview, "runs older plans to_dict"),
    "Project.plans()[]": (PlanSummary, "path title state reason"),
    "Project.queue()": (Queued, "results conflicts"),
    "Project.report()": (Report, "success_rate to_dict"),
    "Project.show()": (Review, "plan digest ok diagnostics approval snapshot"),
    "Project.subscribe(listener)()": (Activity, "run entries finished total stopped"),
    "Attempt.place": (Place, "folder"),
    "Attempt.trace": (Trace, "log"),
    "PlanRequest.catalogue": (Catalogue, "tools"),
    "PlanRequest.catalogue.tools[]": (ToolSpec, "name description parameters returns effect"),
}
# Exported classes of which only these members are public.
IN_PART = {
    "Document": {"plan", "digest", "file"},
    "RunWatch": {"refresh", "live", "status", "receipts", "standing"},
}


def parameters(name, function):
    yield name
    found = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for position, p in enumerate(found):
        how = f"position {position}" if p.kind <= p.POSITIONAL_OR_KEYWORD else p.kind.description
        yield f"{name}({p.name}) {how}{'' if p.default is p.empty else ', optional'}"


def python():
    for module in (foreplan, testing):
        for name in module.__all__:
            value, name = getattr(module, name), f"python {module.__name__}.{name}"
            yield name
            if inspect.isfunction(value):
                yield from parameters(name, value)
            elif inspect.isclass(value):
                fields = (
                    [f.name for f in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
                )
                bases = [base for base in value.__mro__ if base.__module__.startswith("foreplan.")]
                inherited = {
                    member for base in bases for member in vars(base) if not issubclass(value, BaseModel)
                }
                members = {*fields, *vars(value), *inherited, *getattr(value, "model_fields", ())}
                for member in members & IN_PART.get(value.__name__, members):
                    found = getattr(value, member, None)
                    made = member == "__init__" and not fields and not getattr(value, "_is_protocol", False)
                    whole = f"{name}.{member}"
                    if made or not PRIVATE.search(whole):
                        yield from parameters(whole, found) if inspect.isfunction(found) else [whole]


def handed():
    for where, (kind, names) in HANDED.items():
        members = {*vars(kind), *getattr(kind, "__annotations__", ())}
        yield from (f"python foreplan.{where}.{name}" for name in names.split() if name in members)


def mcp_tools():
    for tool in asyncio.run(server(Path()).list_tools()):
        yield f"mcp {tool.name}"
        for name in tool.input_schema["properties"]:
            yield f"mcp {tool.name}({name}){'' if name in tool.input_schema['required'] else ', optional'}"


def keys(prefix, annotation):
    if inspect.isclass(annotation) and issubclass(annotation, BaseModel):
        hints = typing.get_type_hints(annotation)
        for name, field in annotation.model_fields.items():
            if name != "place":
                yield (key := f"{prefix}.{field.serialization_alias or name}")
                yield from keys(key, hints[name])
    for inner in typing.get_args(annotation):
        yield from [f"{prefix} = {inner}"] if isinstance(inner, str) else keys(prefix, inner)


def commands():
    for name in cli.FUNCTIONS:
        yield f"command {name}"
        for argument in parsing.arguments(cli.function(name)):
            yield from (f"command {name} {flag}" for flag in argument.names if flag.startswith("-"))


def events():
    for name, kind in KINDS.items():
        for field in msgspec.structs.fields(kind):  # a default is not stored, so it is part of the format
            default = "" if field.default is msgspec.NODEFAULT else f" = {field.default!r}"
            yield f"journal {name}.{field.name}{default}"


def surface():
    return {
        *python(),
        *handed(),
        *commands(),
        *mcp_tools(),
        *keys("key foreplan.toml", Config),
        *keys("field plan", foreplan.Plan),
        *events(),
    }


def test_nothing_public_is_removed_and_nothing_is_added_unawares():
    pinned, now = set(SNAPSHOT.read_text().splitlines()), surface()
    assert pinned - now == set(), "these would break programs or stored data"
    assert now - pinned == set(), f"if these are meant to be public, run: python {__file__}"


if __name__ == "__main__":
    pinned = set(SNAPSHOT.read_text().splitlines()) if SNAPSHOT.exists() else set()
    SNAPSHOT.write_text("".join(f"{line}\n" for line in sorted(pinned | surface())))
