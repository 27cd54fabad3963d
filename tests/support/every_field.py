"""A plan that sets every field of the model, for tests that nothing is left out of a review."""

from foreplan.plan import model
from foreplan.plan.plan import Plan

TOOLS = """
from foreplan import tool

@tool(effect="read")
def look(at: str) -> str:
    return at
"""
# Text that starts with "zz" must be shown as it stands.
PLAN = {
    "title": "zztitle",
    "goal": "zzgoal",
    "on_failure": "stop",
    "overlap": "merge",
    "check": ["test zzeach"],
    "output": "zzoutput",
    "inputs": [
        {"name": "zzname", "description": "zzabout", "type": "number", "default": 7, "choices": [7, 8]}
    ],
    "assumptions": [
        {
            "id": "zzassumed",
            "text": "zzassumption",
            "check": ["test zzholds"],
            "args": {"A": "zzgiven"},
            "affects": ["zzrun"],
            "else": "hold",
            "timeout": "7m",
        },
        {"text": "zzother", "tool": "look", "args": {"at": "zzat"}, "expect": ["output == 'zzseen'"]},
    ],
    "out_of_scope": ["zzscope"],
    "questions": [
        {"id": "zzopen", "text": "zzquestion", "blocks": ["zzrun"]},
        {"id": "zzsettled", "text": "zzasked", "answer": "zzanswer"},
    ],
    "decisions": ["zzdecision"],
    "sections": [{"title": "zzsection", "text": "zzprose"}],
    "steps": [
        {"id": "zztool", "tool": "look", "args": {"at": "zzargs"}, "expect": ["output != 'zzexpect'"]},
        {"id": "zzask", "ask": "zzwhether", "expect": ["true"]}
        | {"approvers": ["zzapprover"], "not_starter": True},
        {
            "id": "zzrun",
            "title": "zzdoes",
            "run": "echo zzcommand",
            "needs": ["zztool"],
            "after": ["zzask"],
            "when": "steps.zzask != 'zzwhen'",
            "uses": ["zzuses"],
            "produces": ["zzproduces"],
            "returns": {"title": "zzreturns"},
            "check": ["test zzcheck"],
            "confirm": True,
            "undo": "echo zzundo",
            "probe": "test zzprobe",
            "owner": "zzowner",
            "effort": "11m",
            "retries": 5,
            "timeout": "13m",
            "queue": "zzqueue",
        },
        {"id": "zzlast", "run": "echo", "effect": "read", "after": ["zzrun"], "always": True},
        {"id": "zzagent", "role": "researcher", "instructions": "zzinstructions", "accept": ["zzaccept"]},
        {"id": "zzwriter", "writes": ["zzwrites"], "task": "zzlist#one", "verifies": True},
        {"id": "zzvalue", "value": "['zzitem']"},
        {"id": "zzwait", "for_each": "steps.zzvalue + ['zzmore']", "max_items": 17, "optional": True}
        | {"wait": "19m", "signal": "zzsignal"},
        {"id": "zzwaived", "run": "true", "waive": "zzwaive"},
    ],
    "acceptance": {
        "args": {"B": "zzfinal"},
        "check": ["test zzend"],
        "expect": ["'zzcondition' != ''"],
        "accept": ["zzcriterion"],
    },
}
PARTS = {
    Plan: [()],
    **{
        part: [(name, number) for number in range(len(PLAN[name]))]
        for part, name in (
            (model.Step, "steps"),
            (model.Input, "inputs"),
            (model.Assumption, "assumptions"),
            (model.Question, "questions"),
            (model.Section, "sections"),
        )
    },
    model.Acceptance: [("acceptance",)],
}
