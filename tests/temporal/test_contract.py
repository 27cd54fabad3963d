"""What the engine expects of an executor, shown for this machine and for a worker alike."""

import asyncio
import os
import random
from contextlib import closing
from dataclasses import replace
from decimal import Decimal
from types import SimpleNamespace

import pytest
from support.attempts import Notes, cancelled, lives
from support.temporal import Site

from foreplan import settings
from foreplan.core.protocols import Attempt
from foreplan.errors import OverBudget
from foreplan.plan import values
from foreplan.plan.model import Step
from foreplan.plan.plan import Plan
from foreplan.project.components import Components

AGENTS = """
[roles]
executor = "parrot"
[agents.parrot]
command = ["cat"]
"""


class Record(Notes):
    def __init__(self):
        super().__init__()
        self.spent, self.broke = [], False

    def spend(self, usage):
        self.spent.append(usage)

    def afford(self):
        if self.broke:
            raise OverBudget("no money")
        return 5.0


@pytest.fixture(scope="module", params=["local", "temporal"])
def shared(request, tmp_path_factory, clean_path):
    remote = request.param == "temporal"
    server = request.getfixturevalue("server") if remote else SimpleNamespace(address="127.0.0.1:1")
    site = Site(tmp_path_factory.mktemp("site"), server, clean_path, AGENTS)
    try:
        if remote:
            site.worker("worker")
        else:
            (site.root / "foreplan.toml").write_text(site.files["foreplan.toml"].partition("[temporal]")[0])
        yield site
    finally:
        site.kill()


@pytest.fixture
def components(shared):
    with closing(Components(settings.load(shared.root, {}))) as components:
        yield components


def attempt(components, step, **fields):
    step, token = Step(id="s", **step), os.urandom(8).hex()
    plan = Plan(title="The title", steps=(step,), decisions=("Keep it plain.",))
    place = components.place(components.root, token, FOREPLAN_STEP="s")
    return Attempt(run="r", id="s", step=step, plan=plan, token=token, place=place, trace=Record(), **fields)


def execute(components, step, **fields):
    return asyncio.run(components.executor.execute(attempt(components, step, **fields)))


@pytest.mark.parametrize("value", [None, 0, False, [], {"é": [1.5, "$(x) {{ steps.x }}"]}])
def test_a_tool_returns_any_json(components, value):
    outcome = execute(components, {"tool": "echo"}, args={"value": value})
    assert (outcome.result, outcome.output, type(outcome.output)) == ("ok", value, type(value))


def test_a_tool_gets_its_context_and_can_log(components):
    call = attempt(components, {"tool": "where"}, key="the-key", number=2)
    output = asyncio.run(components.executor.execute(call)).output
    assert (output["key"], output["run"], output["attempt"]) == ("the-key", "r", 2)
    assert call.trace.logs == ["looking"]


@pytest.mark.parametrize(
    ("kind", "result", "reason", "after"),
    [
        ("retry", "retry", "later", 7),
        ("failed", "failed", "no", None),
        ("blocked", "blocked", "wall", None),
        ("other", "unknown", "KeyError: 'oops'", None),
    ],
)
def test_each_failure_keeps_its_meaning(components, kind, result, reason, after):
    outcome = execute(components, {"tool": "throw"}, args={"kind": kind})
    assert (outcome.result, outcome.reason, outcome.after) == (result, reason, after)


def test_probe_and_undo(components, shared):
    def phase(name, **fields):
        return execute(components, {"tool": "pay"}, args={"name": "bill"}, form={}, phase=name, **fields)

    assert phase("probe").result == "absent"
    assert phase("act").output == phase("probe").output == "bill"
    assert phase("undo", output="bill").result == "ok"
    assert shared.effects == ["probe bill", "pay bill", "probe bill", "refund bill"]


def test_a_command_gets_its_variables_and_reports_its_status(components):
    outcome = execute(components, {"run": 'echo "$FOREPLAN_STEP $NAME"; exit 4'}, args={"NAME": "$(x)"})
    assert (outcome.result, outcome.output) == ("exited", "s $(x)")
    assert "status 4" in outcome.reason


def test_values_beyond_a_payload_pass_both_ways(components):
    value = random.Random(1).randbytes(3_000_000).hex()
    assert execute(components, {"tool": "echo"}, args={"value": value}).output == value


def test_a_long_log_arrives_whole_and_in_order(components):
    call = attempt(components, {"run": "seq 1 400000 >&2; sleep 1; echo last >&2"})
    assert asyncio.run(components.executor.execute(call)).result == "ok"
    assert "\n".join(call.trace.logs).split() == [*map(str, range(1, 400_001)), "last"]


def test_an_agent_gets_its_brief_and_its_usage_is_counted(components):
    call = attempt(
        components, {"instructions": "Count sheep."}, needs={"earlier": "a flock"}, effect="idempotent"
    )
    brief = asyncio.run(components.executor.execute(call)).output
    assert all(text in brief for text in ("The title", "Keep it plain.", "Count sheep.", "a flock"))
    assert [(usage.role, usage.model) for usage in call.trace.spent] == [("executor", "parrot")]


def test_no_agent_starts_beyond_the_budget(components):
    call = attempt(components, {"instructions": "Count sheep."})
    call.trace.broke = True
    assert (asyncio.run(components.executor.execute(call)).result, call.trace.spent) == ("budget", [])


def test_logs_arrive_while_it_runs_and_cancelling_ends_its_processes(components, shared):
    shared.gate("slow")
    call = attempt(components, {"run": f"echo begun; {shared.pause('slow')}"})

    async def main():
        task = asyncio.create_task(components.executor.execute(call))
        pid = await asyncio.to_thread(shared.reached, "slow")
        while call.trace.logs != ["begun"]:
            await asyncio.sleep(0.05)
        assert components.recoverer.alive(call)
        await cancelled(task)
        last = await components.recoverer.recover(replace(call, timeout=0))
        assert (last.result, last.alive) == ("stopped", False)
        assert not lives(pid)

    asyncio.run(main())


def test_a_secret_is_not_sent_and_a_worker_uses_only_the_same_one(tmp_path, make_site, server, monkeypatch):
    site = make_site(server, settings='secrets = ["HR_TOKEN"]')
    site.env |= {"HR_TOKEN": "hush-hush"}
    site.worker("worker")
    for token, result, said in [("hush-hush", "ok", "HUSH-HUSH"), ("other-one", "refused", "HR_TOKEN")]:
        monkeypatch.setenv("HR_TOKEN", token)
        with closing(Components(settings.load(site.root, {}))) as components:
            outcome = execute(components, {"run": 'echo "$V" | tr a-z A-Z'}, args={"V": token})
        assert outcome.result == result and said in f"{outcome.output} {outcome.reason}"
        assert "HR_TOKEN" in server.payloads(site.queue) and token not in server.payloads(site.queue)


def test_typed_values_reach_a_command_and_come_back(components):
    args = {"A": Decimal("950.00"), "B": values.Number("1.123456789012345678")}
    outcome = execute(components, {"run": 'echo "[$A, $B]"'}, args=args)
    assert values.dumps(outcome.output) == "[950.00, 1.123456789012345678]"
