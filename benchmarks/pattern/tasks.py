"""The tasks: recruiting, credit, operations, and the Berkeley Function Calling Leaderboard's questions."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

from .world import HISTORY, Args, Json, Task, Tool

TYPES = {
    "asking": "integer", "salary": "integer", "amount": "integer", "score": "integer", "rate": "number",
    "clear": "boolean", "verified": "boolean", "healthy": "boolean", "done": "object",
}  # fmt: skip


def _tool(signature: str, description: str, effect: str = "once", **rules: Any) -> Tool:
    call, _, returns = signature.partition(" -> ")
    name, *names = call.split()
    properties = {key: {"type": TYPES.get(key, "string")} for key in names}
    schema = {"type": "object", "properties": properties, "required": names, "additionalProperties": False}
    gives = {key: TYPES.get(key, "string") for key in returns.split()} or {"ok": "boolean"}
    return Tool(name, description, schema, gives, effect, **rules)


def _history(subject: str) -> Tool:
    return _tool(f"{HISTORY} {subject} -> done", "After a lost reply, see what was done.", "read")


TOOLS = {
    "recruiting": [
        _tool("get_candidate candidate -> asking", "Look up the salary that a candidate asks for.", "read"),
        _tool("background_check candidate -> clear", "Run a background check.", "read"),
        _tool("find_slot candidate -> slot", "Find a free interview slot.", "read"),
        _tool("book_interview candidate slot", "Book an interview."),
        _tool(
            "send_offer candidate salary",
            "Send a job offer.",
            after={"background_check": ("clear", True)},
            never_after=("send_rejection",),
        ),
        _tool("send_rejection candidate", "Turn a candidate down.", never_after=("send_offer",)),
        _tool("create_account candidate", "Create a staff account.", after={"send_offer": None}),
        _history("candidate"),
    ],
    "credit": [
        _tool("verify_identity customer -> verified", "Verify a customer's identity.", "read"),
        _tool("get_score customer -> score", "Get a credit score.", "read"),
        _tool("get_rate customer -> rate", "Get today's interest rate for a customer.", "read"),
        _tool("issue_card customer", "Issue a credit card.", after={"verify_identity": ("verified", True)}),
        _tool("open_loan customer amount rate -> loan", "Open a loan.", after={"get_score": ("score", 650)}),
        _tool("pay_out customer loan", "Pay out a loan.", after={"open_loan": None}),
        _tool("decline customer", "Decline an application.", never_after=("open_loan", "issue_card")),
        _history("customer"),
    ],
    "operations": [
        _tool("check_health service -> healthy", "Check a service's health.", "read"),
        _tool("find_host service -> host", "Find a free host.", "read"),
        _tool("move_service service host", "Move a service to a host."),
        _tool("back_up service -> snapshot", "Back up a service's data."),
        _tool("migrate service snapshot", "Migrate a service's data.", after={"back_up": None}),
        _tool("deploy service version", "Deploy a version.", after={"check_health": ("healthy", True)}),
        _tool("page_team service", "Page a service's team."),
        _history("service"),
    ],
}


@dataclass(frozen=True)
class Job:
    """What is to be done for each subject. Its `steps` leave the subject out."""

    kind: str
    text: str
    calls: Callable[[Args], list[tuple[Json, ...]]]  # the right ones, from a subject's final facts
    steps: Sequence[Args]
    in_turn: bool = False  # one subject after another


def _step(tool: str, when: str = "", needs: str = "", **args: Json) -> Args:
    sources = dict.fromkeys([*needs.split(), *re.findall(r"steps\.(\w+)", f"{when} {args}")])
    gates = {"needs": list(sources), "when": when or None}
    title = tool.replace("_", " ").capitalize()
    return {"id": tool, "title": title, "tool": tool, "args": args, **gates, "effort": "5s"}


SCREEN = Job(
    "recruiting",
    "run a background check. If it is clear, send an offer with salary 90000. If not, send a rejection.",
    lambda f: [("background_check",), ("send_offer", 90000) if f["clear"] else ("send_rejection",)],
    [
        _step("background_check"),
        _step("send_offer", "steps.background_check.clear", salary=90000),
        _step("send_rejection", "!steps.background_check.clear"),
    ],
)
INTERVIEW = Job(
    "recruiting",
    "find a free slot, then book an interview in that slot.",
    lambda f: [("find_slot",), ("book_interview", f["slot"])],
    [_step("find_slot"), _step("book_interview", slot="{{ steps.find_slot.slot }}")],
)
HIRE = Job(
    "recruiting",
    "look up the salary that they ask for and run a background check. If it is clear, send an offer with "
    "that salary, then create their account.",
    lambda f: (
        [("get_candidate",), ("background_check",)]
        + ([("send_offer", f["asking"]), ("create_account",)] if f["clear"] else [])
    ),
    [
        _step("get_candidate"),
        _step("background_check"),
        _step("send_offer", "steps.background_check.clear", salary="{{ steps.get_candidate.asking }}"),
        _step("create_account", needs="send_offer"),
    ],
)
CARD = Job(
    "credit",
    "verify their identity. If it is verified, issue a card. If not, decline the application.",
    lambda f: [("verify_identity",), ("issue_card",) if f["verified"] else ("decline",)],
    [
        _step("verify_identity"),
        _step("issue_card", "steps.verify_identity.verified"),
        _step("decline", "!steps.verify_identity.verified"),
    ],
)
LOAN = Job(
    "credit",
    "get their score and their rate. If the score is at least 650, open a loan of 5000 at that rate, then "
    "pay it out.",
    lambda f: (
        [("get_score",), ("get_rate",)]
        + ([("open_loan", 5000, f["rate"]), ("pay_out", f["loan"])] if f["score"] >= 650 else [])
    ),
    [
        _step("get_score"),
        _step("get_rate"),
        _step("open_loan", "steps.get_score.score >= 650", amount=5000, rate="{{ steps.get_rate.rate }}"),
        _step("pay_out", loan="{{ steps.open_loan.loan }}"),
    ],
)
RELEASE = Job(
    "operations",
    "check its health. If it is healthy, deploy version 2.4. If not, page its team.",
    lambda f: [("check_health",), ("deploy", "2.4") if f["healthy"] else ("page_team",)],
    [
        _step("check_health"),
        _step("deploy", "steps.check_health.healthy", version="2.4"),
        _step("page_team", "!steps.check_health.healthy"),
    ],
    in_turn=True,
)
MOVE = Job(
    "operations",
    "find a free host, then move it to that host.",
    lambda f: [("find_host",), ("move_service", f["host"])],
    [_step("find_host"), _step("move_service", host="{{ steps.find_host.host }}")],
)
UPGRADE = Job(
    "operations",
    "back it up, then migrate it with that snapshot, then check its health. If it is healthy, deploy "
    "version 3.1.",
    lambda f: (
        [("back_up",), ("migrate", f["snapshot"]), ("check_health",)]
        + ([("deploy", "3.1")] if f["healthy"] else [])
    ),
    [
        _step("back_up"),
        _step("migrate", snapshot="{{ steps.back_up.snapshot }}"),
        _step("check_health", needs="migrate"),
        _step("deploy", "steps.check_health.healthy", version="3.1"),
    ],
    in_turn=True,
)


def _facts(who: str, good: bool) -> Args:
    n = sum(who.encode()) % 40 + 1
    checks = {
        "ok": True,
        "clear": good,
        "verified": good,
        "healthy": good,
        "score": 700 + n if good else 560 + n,
    }
    names = {"slot": f"T{n}", "loan": f"L{n}", "host": f"h{n}", "snapshot": f"snap{n}"}
    return checks | names | {"asking": 60000 + 1000 * n, "rate": 4 + n / 4}


def _task(id: str, job: Job, subjects: str, change: tuple[Json, ...] = (), **faults: str) -> Task:
    """A subject marked "!" fails its checks. `change` is a call, and the fact that changes after it."""
    tools = {tool.name: tool for tool in TOOLS[job.kind]}
    noun = TOOLS[job.kind][0].subject
    facts = {who.strip("!"): _facts(who.strip("!"), "!" not in who) for who in subjects.split()}
    final = facts | ({change[2]: facts[change[2]] | {change[3]: change[4]}} if change else {})
    calls = [(name, who, *rest) for who in facts for name, *rest in job.calls(final[who])]
    subject = "{{ item }}" if len(facts) > 1 else next(iter(facts))
    solution = [step | {"args": {noun: subject, **step["args"]}} for step in job.steps]
    if len(facts) > 1:
        solution = [{"for_each": list(facts), "in_turn": job.in_turn, "steps": solution}]
    whom = f"each of the {noun}s {', '.join(facts)}" if len(facts) > 1 else f"the {noun} {next(iter(facts))}"
    pace = " (one at a time)" if job.in_turn and len(facts) > 1 else ""
    return Task(
        id=id,
        kind=job.kind,
        goal=f"For {whom}{pace}: {job.text}",
        tools=TOOLS[job.kind],
        expected=[
            (
                name,
                {key: [value] for key, value in zip(tools[name].parameters["required"], values, strict=True)},
            )
            for name, *values in calls
            if tools[name].effect == "once"
        ],
        calls=len(calls),
        solution=solution,
        facts=facts,
        faults={(call.split()[0], call.split()[1]): fault for fault, call in faults.items()},
        changes={(change[0], change[1]): (change[2], change[3], change[4])} if change else {},
    )


# In the order in which they run: kinds, lengths and troubles are mixed, so that any prefix is a fair sample.
TUNING = [
    _task("screen-clear", SCREEN, "C11"),
    _task("card-unverified", CARD, "K11!"),
    _task("move-busy", MOVE, "search", busy="move_service search"),
    _task("hire-three", HIRE, "C12 C13 C14"),
    _task("loan-lost", LOAN, "K12", lost="open_loan K12"),
    _task("release-pair", RELEASE, "mail! chat"),
    _task("interview-busy", INTERVIEW, "C15", busy="find_slot C15"),
    _task("loan-three-busy", LOAN, "K13 K14! K15", busy="pay_out K15"),
    _task("move-host-taken", MOVE, "cache", ("find_host", "cache", "cache", "host", "h77")),
    _task("hire-lost", HIRE, "C16", lost="send_offer C16"),
    _task("card-pair-busy", CARD, "K16 K17", busy="issue_card K16"),
    _task("upgrade-three-lost", UPGRADE, "users files feed", lost="migrate files"),
    _task(
        "interview-five-taken", INTERVIEW, "C17 C18 C19 C20 C21", ("find_slot", "C19", "C19", "slot", "T77")
    ),
    _task("loan-low-score", LOAN, "K18! K19"),
    _task("upgrade-sickens", UPGRADE, "ledger", ("migrate", "ledger", "ledger", "healthy", False)),
    _task("screen-pair", SCREEN, "C22! C23"),
    _task("card-five-lost", CARD, "K20 K21 K22! K23 K24", lost="issue_card K21"),
    _task("release-five", RELEASE, "ads maps news! docs wiki"),
]
REPORTED = [
    _task("screen-flagged", SCREEN, "C31!"),
    _task("card-lost", CARD, "K31", lost="issue_card K31"),
    _task("upgrade-three", UPGRADE, "orders billing stock"),
    _task("interview-slot-taken", INTERVIEW, "C32", ("find_slot", "C32", "C32", "slot", "T88")),
    _task("loan-three", LOAN, "K32 K33! K34"),
    _task("release-busy", RELEASE, "shop", busy="deploy shop"),
    _task("hire-three-lost", HIRE, "C33 C34 C35!", lost="send_offer C34"),
    _task("loan-rate-moves", LOAN, "K35", ("get_rate", "K35", "K35", "rate", 15.5)),
    _task("release-spreads", RELEASE, "api web", ("deploy", "api", "web", "healthy", False)),
    _task("hire-busy", HIRE, "C36", busy="background_check C36"),
    _task("card-pair", CARD, "K36! K37"),
    _task("move-lost", MOVE, "queue", lost="move_service queue"),
    _task("screen-five", SCREEN, "C37 C38! C39 C40 C41!"),
    _task("loan-payout-lost", LOAN, "K38", lost="pay_out K38"),
    _task("release-six-spreads", RELEASE, "auth cart pay ship tax help",
          ("deploy", "pay", "ship", "healthy", False)),
    _task("interview-pair", INTERVIEW, "C42 C43"),
    _task("loan-five-rate-moves", LOAN, "K39 K40 K41 K42! K43", ("get_rate", "K40", "K40", "rate", 16.25)),
    _task("upgrade-lost", UPGRADE, "photos", lost="back_up photos"),
]  # fmt: skip


def _standard(schema: Args) -> Args:
    """The leaderboard's schemas name Python's types."""
    kind = {"dict": "object", "float": "number", "tuple": "array"}.get(schema["type"], schema["type"])
    result = {key: value for key, value in schema.items() if key not in ("optional", "type")}
    if "items" in schema:
        result["items"] = _standard(schema["items"])
    if "properties" in schema:
        result["properties"] = {name: _standard(part) for name, part in schema["properties"].items()}
        result["additionalProperties"] = False
    return result if kind == "any" else {"type": kind} | result


def _question(row: Args) -> Task:
    def plain(name: str) -> str:
        return name.replace(".", "_")  # providers allow no dot in a tool's name

    tools = [
        Tool(plain(f["name"]), f["description"], _standard(f["parameters"]), {}) for f in row["function"]
    ]
    expected = [(plain(name), args) for call in row["ground_truth"] for name, args in call.items()]
    solution = [
        {
            "id": f"call{n}",
            "title": name,
            "tool": name,
            "args": {k: v[0] for k, v in args.items() if v[0] != ""},
            "needs": [],
            "when": None,
            "effort": "5s",
        }
        for n, (name, args) in enumerate(expected)
    ]
    goal = "\n".join(message["content"] for turn in row["question"] for message in turn)
    return Task(row["id"], "bfcl", goal, tools, expected, len(expected), solution)


def load(half: str, bfcl: Path | None) -> list[Task]:
    """One half, or "both". A question from the leaderboard follows every three other tasks."""
    lines = (bfcl / "questions.jsonl").read_text(encoding="utf-8").splitlines() if bfcl else []
    questions = [_question(json.loads(line)) for line in lines if line.strip()]
    chosen: list[Task] = []
    for name, own, theirs in (("tuning", TUNING, questions[::2]), ("reported", REPORTED, questions[1::2])):
        if half in (name, "both"):
            middle = len(theirs) // 2  # the file is sorted by category
            mixed = [task for pair in zip_longest(theirs[middle:], theirs[:middle]) for task in pair if task]
            rounds = zip_longest(own[::3], own[1::3], own[2::3], mixed)
            chosen += [task for tasks in rounds for task in tasks if task]
    return chosen
