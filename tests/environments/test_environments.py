"""Plans that run in staging and in production, through the Python API."""

import asyncio
import json
import os
from contextlib import ExitStack

import pytest
from support.model_server import Call, ModelServer
from support.runs import plan, states, step, until

from foreplan import Context, Decision, ForeplanError, Project, tool
from foreplan.core.config import Config
from foreplan.plan.catalogue import ToolSpec
from foreplan.project.targets import require_unshadowed

PASSWORD = "correct-horse-battery"
CONFIG = """
[environments.production]
variables = { PGHOST = "prod", PGPORT = 5432, PGPASSWORD = "${PROD_PASSWORD}" }

[environments.staging]
variables = { PGHOST = "staging" }
"""
NOTE = step("note", run='echo "$PGHOST" >> acted')


@pytest.fixture
def opened(tmp_path, monkeypatch):
    """Opens the project anew, with lines added to production's table."""
    monkeypatch.setenv("PROD_PASSWORD", PASSWORD)
    with ExitStack() as stack:

        def open(production="", config=CONFIG, **options):
            head = "[environments.production]\n"
            (tmp_path / "foreplan.toml").write_text(config.replace(head, f"{head}{production}\n"))
            return stack.enter_context(Project(tmp_path, **options))

        yield open


def go(project, plan, env, **options):
    project.approve(plan, env=env, by="ann")
    return project.run(plan, env=env, **options)


def acted(folder):
    return (folder / "acted").read_text().split() if (folder / "acted").exists() else []


def saved(folder, plan):
    (folder / "job.json").write_text(json.dumps(plan.to_dict()))
    return folder / "job.json"


def test_commands_checks_undos_and_tools_get_the_variables_over_the_shells(opened, tmp_path, monkeypatch):
    @tool(effect="read")
    def where(ctx: Context) -> list[str]:
        return [ctx.env["PGHOST"], ctx.env["PGPORT"], ctx.env["FOREPLAN_ENVIRONMENT"]]

    monkeypatch.setenv("PGHOST", "the-shells")
    there = f'test "$PGHOST" = prod -a "${{#PGPASSWORD}}" = {len(PASSWORD)}'
    job = plan(
        NOTE | {"check": [there], "undo": 'echo "undo-$PGHOST" >> acted'},
        step("ask", "where", check=[there]),
        assumptions=[{"text": "It is production.", "check": [there]}],
        acceptance={"check": [there]},
    )
    project = opened(tools=[where])
    result = go(project, job, "production")
    assert (result.state, result.environment) == ("done", "production")
    assert result.steps["ask"].output == ["prod", "5432", "production"]
    assert [receipt.environment for receipt in project.receipts(result.run)] == ["production"]
    assert project.undo(result.run).state == "undone"
    assert acted(tmp_path) == ["prod", "undo-prod"]
    assert {trial.verdict for trial in project.try_checks(job, env="production").trials} == {"green"}
    assert {trial.verdict for trial in project.try_checks(job, env="staging").trials} == {"red"}


def test_approvals_and_run_ids_are_each_for_one_environment(opened, tmp_path):
    project, file = opened(), saved(tmp_path, plan(NOTE))
    assert go(project, file, "staging").run == "job@staging"
    held = project.run(file, env="production")
    assert (held.state, held.prompts[0].environment) == ("waiting", "production")
    assert project.approval(file, env="production").state == "awaited"
    assert go(project, file, "production").run == "job@production"
    assert project.run(file, env="staging").joined == "ended"
    assert acted(tmp_path) == ["staging", "prod"]
    with pytest.raises(ForeplanError, match="keeps the environment"):
        project.approve("job@staging", env="production")
    with pytest.raises(ForeplanError, match='is in the environment "staging"'):
        project.run(file, id="job@staging")


def test_a_rejection_holds_everywhere_unless_it_names_an_environment(opened):
    project, job = opened(), plan(NOTE)

    def standing():
        return [project.approval(job, env=env).state for env in ("staging", "production")]

    project.approve(job, env="staging"), project.approve(job, env="production")
    project.reject(job, "not yet", env="production")
    assert standing() == ["approved", "rejected"]
    project.reject(job, "never")
    assert standing() == ["rejected", "rejected"]


@pytest.mark.parametrize("acting", [NOTE, NOTE | {"effect": "idempotent"}, step("more", role="planner")])
def test_a_plan_with_effects_needs_an_environment(opened, tmp_path, acting):
    project, job = opened(), plan(acting, inputs=[{"name": "n", "default": "1"}])
    for call in (
        project.approve,
        project.run,
        project.preflight,
        lambda job: project.batch(job, [{"n": "2"}]),
    ):
        with pytest.raises(ForeplanError, match="--env production or --env staging"):
            call(job)
    assert project.check(job).ok and project.show(job).needs_environment
    assert not project.runs() and not acted(tmp_path)


def test_a_plan_that_only_reads_needs_none_until_an_edit_gives_it_an_effect(opened, tmp_path):
    look = step("look", run="true", effect="read", confirm=True)
    project, file = opened(), saved(tmp_path, plan(look))
    assert go(project, file, None).state == "waiting"
    saved(tmp_path, plan(look, NOTE))
    with pytest.raises(ForeplanError, match="needs an environment"):
        project.resume("job")
        project.approve("job")
    assert not acted(tmp_path)


def test_a_run_from_before_there_were_environments_goes_on(opened, tmp_path):
    file = saved(tmp_path, plan(step("note", run="echo once >> acted", confirm=True)))
    assert go(opened(config=""), file, None).state == "waiting"
    project = opened()
    project.answer("job", "note", True)
    assert project.resume("job").state == "done"


def test_an_unknown_environment_is_refused_by_every_method(opened):
    project, job = opened(), plan(NOTE)
    for call in (project.run, project.approve, project.check, project.show, project.approval):
        with pytest.raises(ForeplanError, match=r'no environment "stagign"\s+.*staging'):
            call(job, env="stagign")


@pytest.mark.parametrize("value", [None, ""])
def test_an_unset_secret_stops_a_run_before_anything_starts_but_not_its_approval(
    opened, tmp_path, monkeypatch, value
):
    job = plan(NOTE | {"confirm": True})
    run = go(opened(), job, "production").run
    opened().answer(run, "note", True)
    monkeypatch.delenv("PROD_PASSWORD") if value is None else monkeypatch.setenv("PROD_PASSWORD", value)
    project, other = opened(), plan(NOTE | {"id": "other"})
    project.approve(other, env="production")
    for call in (lambda: project.run(other, env="production"), lambda: project.resume(run)):
        with pytest.raises(ForeplanError, match="needs PROD_PASSWORD, which is not set"):
            call()
    assert project.runs() == [run] and not acted(tmp_path)
    assert any("PROD_PASSWORD" in found.message for found in project.check(job, env="production").diagnostics)
    assert go(project, other, "staging").state == "done"
    assert project.cancel(run).state == "cancelled"


def test_a_secret_may_rotate_and_is_never_stored_shown_or_given_to_an_agent(opened, tmp_path, monkeypatch):
    agent = '[agents.nosy]\ncommand = ["sh", "-c", "env > seen"]\n'
    job = plan(
        step("leak", run='echo "$PGPASSWORD"; echo "$PGPASSWORD" >&2', effect="read"),
        step("think", owner="nosy"),
        step("use", run='echo "$PGPASSWORD" > acted', confirm=True),
    )
    project = opened(config=agent + CONFIG)
    result = go(project, job, "production")
    assert result.steps["leak"].output == "[redacted]"
    assert "FOREPLAN_STEP=think" in (seen := (tmp_path / "seen").read_text()) and PASSWORD not in seen
    assert project.show(job, env="production").environment.variables["PGPASSWORD"] == "${PROD_PASSWORD}"
    files = [file for file in (tmp_path / ".foreplan").rglob("*") if file.is_file()]
    assert files and not any(PASSWORD.encode() in file.read_bytes() for file in files)
    project.answer(result.run, "use", True)
    monkeypatch.setenv("PROD_PASSWORD", "rotated-since")
    assert opened(config=agent + CONFIG).resume(result.run).state == "done"
    assert acted(tmp_path) == ["rotated-since"]


def test_a_tool_that_an_agent_calls_reads_the_runs_environment(opened, monkeypatch):
    @tool(effect="read")
    def where(ctx: Context) -> str:
        return f"{ctx.env['PGHOST']} {ctx.env['PGPASSWORD']}"

    monkeypatch.setenv("PGHOST", "the-shells")
    with ModelServer([Call("where"), "Done."]) as server:
        for name, value in server.env().items():
            monkeypatch.setenv(name, value)
        project = opened(config=server.toml() + CONFIG, tools=[where])
        assert go(project, plan(step("look", role="researcher")), "production").state == "done"
    assert "prod [redacted]" in server.requests[1].results[0]


def test_a_review_hides_passwords_that_are_written_out(opened):
    config = '[environments.a.variables]\nPGPASSWORD = "hunter2"\nURL = "postgres://app:hunter2@db/shop"'
    shown = opened(config=config).show(plan(NOTE), env="a").to_dict()["environment"]["variables"]
    assert shown == {"PGPASSWORD": "[redacted]", "URL": "postgres://app:[redacted]@db/shop"}


def test_changed_variables_void_the_approval_and_the_confirmations(opened, tmp_path):
    job = plan(step("first", run="true", undo='echo "undo-$PGHOST" >> acted'), NOTE | {"confirm": True})
    project = opened()
    run = go(project, job, "production").run
    project.answer(run, "note", True)
    project = opened(config=CONFIG.replace('"prod"', '"elsewhere"'))
    assert project.approval(job, env="production").state == "stale"
    assert 'the variables of the environment "production"' in project.resume(run).reason
    with pytest.raises(ForeplanError, match=r"variables of \[environments.production\] have changed"):
        project.undo(run)
    project.approve(run)
    assert [(prompt.kind, prompt.id) for prompt in project.resume(run).prompts] == [("confirm", "note")]
    assert not acted(tmp_path)
    project.answer(run, "note", True)
    assert project.resume(run).state == "done" and acted(tmp_path) == ["elsewhere"]


def test_a_run_whose_environment_is_gone_does_nothing(opened, tmp_path):
    run = go(opened(), plan(step("first", run="true", undo="echo undone >> acted")), "staging").run
    with pytest.raises(ForeplanError, match="no longer has"):
        opened(config="").undo(run)
    assert not acted(tmp_path)


def test_confirm_gates_just_the_irreversible_steps(opened, tmp_path):
    job = plan(NOTE, step("safe", run="true", undo="true"), step("look", run="true", effect="read"))
    project = opened("confirm = true")
    review = project.show(job, env="production")
    assert review.environment.gated == ("note",) and [it.gate for it in review.steps] == [True, False, False]
    result = go(project, job, "production")
    assert states(result) == {"note": "waiting", "safe": "done", "look": "done"}
    assert [prompt.environment for prompt in project.inbox()] == ["production"]
    assert go(project, job, "staging").state == "done" and acted(tmp_path) == ["staging"]
    assert opened().approval(job, env="production").state == "stale"  # the approver counted on the gate


def test_after_wants_this_very_version_done_there_and_not_undone(opened, tmp_path):
    project = opened('after = "staging"')
    job = plan(NOTE | {"undo": "true"}, step("gate", run="true", effect="read", confirm=True))

    def refused(job=job):
        assert not project.show(job, env="production").environment.after_met
        with pytest.raises(ForeplanError, match="has not finished there"):
            go(project, job, "production")

    refused()
    run = go(project, job, "staging").run
    refused()
    project.answer(run, "gate", True)
    assert project.resume(run).state == "done"
    assert project.show(job, env="production").environment.after_met
    refused(plan(NOTE))
    project.undo(run)
    refused()
    assert go(project, plan(NOTE), "staging", again=True).state == "done"
    assert go(project, plan(NOTE), "production").state == "done"
    assert acted(tmp_path) == ["staging", "staging", "prod"]


def test_after_also_holds_for_an_edit_of_a_run_under_way(opened, tmp_path):
    project, file = opened('after = "staging"\nconfirm = true'), saved(tmp_path, plan(NOTE))
    assert [go(project, file, env).state for env in ("staging", "production")] == ["done", "waiting"]
    saved(tmp_path, plan(NOTE, step("more", run='echo "more-$PGHOST" >> acted', undo="true")))
    for call in (lambda: go(project, file, "production"), lambda: project.resume("job@production")):
        with pytest.raises(ForeplanError, match="has not finished there"):
            call()
    assert go(project, file, "staging", again=True).state == "done"
    assert states(project.resume("job@production")) == {"note": "waiting", "more": "done"}
    assert acted(tmp_path).count("more-prod") == 1


def test_args_cannot_set_a_variable_of_the_environment(opened):
    job = plan(NOTE | {"args": {"PGHOST": "prod"}})
    assert not opened().check(job, env="staging").ok
    with pytest.raises(ForeplanError, match='PGHOST in its args, which the environment "staging" sets'):
        opened().approve(job, env="staging")


@pytest.mark.parametrize("rule", [{"max_calls": 1}, {"never_after": ["pay"]}])
def test_policies_count_in_each_environment_and_remember_calls_made_in_none(opened, rule):
    @tool
    def pay(invoice: str) -> None: ...

    def paid(project, invoice, env):
        job = plan(step("pay", "pay", args={"invoice": invoice}))
        return go(project, job, env, again=True).state == "done"

    options = {"tools": [pay], "policy": [{"tool": "pay", "same": ["invoice"], **rule}]}
    assert paid(opened(config="", **options), "old", None)
    project = opened(**options)
    envs = ["staging", "production"] * 2
    assert [paid(project, "new", env) for env in envs] == [True, True, False, False]
    assert not any(paid(project, "old", env) for env in envs[:2])
    assert not paid(opened(config="", **options), "new", None)


@pytest.mark.parametrize("one_engine", [True, False])
def test_each_environment_has_its_own_resources(opened, one_engine):
    inside, release = [], asyncio.Event()

    @tool(effect="idempotent")
    async def hold(ctx: Context) -> None:
        inside.append(ctx.env["PGHOST"])
        await release.wait()

    first, job = opened(tools=[hold], resources={"db": 2}), plan(step("hold", "hold", uses=["db"]))
    second = first if one_engine else opened(tools=[hold], resources={"db": 2})
    first.approve(job, env="staging"), first.approve(job, env="production")

    async def together():
        runs = [asyncio.create_task(first.arun(job, id=id, env="staging")) for id in "ab"]
        await until(lambda: len(inside) == 2)
        runs += [asyncio.create_task(second.arun(job, id="c", env=env)) for env in ("staging", "production")]
        await until(lambda: len(inside) == 3 and "in use" in first.status("c@staging").steps["hold"].reason)
        assert inside == ["staging", "staging", "prod"]
        release.set()
        return await asyncio.gather(*runs)

    assert {result.state for result in asyncio.run(together())} == {"done"}


def test_batches_and_recurring_runs_are_for_one_environment(opened, tmp_path):
    job = plan(NOTE | {"args": {"N": "{{ inputs.n }}"}}, inputs=[{"name": "n"}])
    project, rows = opened(lanes=1), [{"n": "1"}, {"n": "2"}]
    project.approve(job, env="staging")
    assert project.batch(job, rows, env="production").batch is None
    assert all("@staging" in row.run for row in project.batch(job, rows, env="staging").rows)
    project.approve(job, env="production")
    project.batch(job, rows, env="production")
    for env in ("staging", "production"):
        assert f"@{env}-2" in project.run(job, {"n": "3"}, every="month", env=env).run
    assert acted(tmp_path) == ["staging", "staging", "prod", "prod", "staging", "prod"]


def test_an_approver_is_told_the_environment_and_approves_only_that(opened):
    class Agreeing:
        async def decide(self, prompt):
            return Decision(True, "ann") if prompt.environment == "staging" else None

    project, job = opened(approver=Agreeing()), plan(NOTE)
    assert [project.run(job, env=env).state for env in ("staging", "production")] == ["done", "waiting"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('[environments."a b"]', ":1: .*cannot name an environment"),
        ("[environments.a]\n[environments.A]", ":2: .*letter case"),
        ('[environments.a]\nafter = "stagign"\n[environments.staging]', ":2: .*no environment.*staging"),
        ('[environments.a]\nafter = "b"\n[environments.b]\nafter = "a"', ":2: .*after itself"),
        ("[environments.a]\nconfrim = true", ":2: .*unknown key.*confirm"),
        ('[environments.a.variables]\nX = "1"\nconfirm = true', ":3: .*among the variables"),
        ('[environments.a.variables]\nafter = "b"', ":2: .*among the variables"),
        ('[environments.a.variables]\nsecrets = ["X"]', ":2: .*top-level key"),
        ("[environments.a.variables]\nX = 1.10", ":2: .*must be text"),
        ('[environments.a.variables]\n"A-B" = "1"', ":2: .*shell cannot read"),
        ('[environments.a.variables]\nFOREPLAN_RUN = "1"', ":2: .*Foreplan's own"),
        ('[environments.a.variables]\nX = "${Y:-z}"', ":2: .*would not be filled in"),
        ('[environments.a.variables]\nX = "$PROD_PASSWORD"', ":2: .*would not be filled in"),
        ('environments = ["a"]', ":1: .*must be a table"),
    ],
)
def test_a_mistake_in_an_environment_is_reported_at_its_line(opened, text, said):
    with pytest.raises(ForeplanError, match=f"(?s)foreplan.toml{said}"):
        opened(config=text)


def test_a_prompts_digest_does_not_answer_for_evidence_that_was_redone(opened):
    project = opened()
    steps = step("look", run="true", effect="read"), NOTE | {"needs": ["look"], "confirm": True}
    waiting = go(project, plan(*steps), "staging")
    [seen] = waiting.prompts
    project.redo(waiting.run, "look")
    [fresh] = project.resume(waiting.run).prompts
    with pytest.raises(ForeplanError, match="have changed since you saw them"):
        project.answer(waiting.run, "note", True, digest=seen.digest)
    assert project.answer_all([seen], True) == []
    project.answer(waiting.run, "note", True, digest=fresh.digest)
    assert project.resume(waiting.run).state == "done"


def test_a_tool_that_cannot_see_the_environment_is_not_aimed_by_the_shell(opened, monkeypatch):
    wiped = []

    @tool
    def wipe() -> None:
        wiped.append(os.environ.get("PGHOST"))

    project, wiping = opened(tools=[wipe]), plan(step("wipe", "wipe", confirm=True))
    monkeypatch.setenv("PGHOST", "staging")
    run = go(project, wiping, "staging").run
    project.answer(run, "wipe", True)
    monkeypatch.setenv("PGHOST", "prod")
    for act in (lambda: project.resume(run), lambda: project.run(wiping, env="staging", again=True)):
        with pytest.raises(ForeplanError, match="differ in PGHOST, and wipe would see only the shell's"):
            act()
    monkeypatch.setenv("PGHOST", "staging")
    assert (project.resume(run).state, wiped) == ("done", ["staging"])


def _host(ctx):
    return ctx.env["PGHOST"]


def through_a_helper(ctx: Context) -> str:
    return _host(ctx)


def with_only_the_key(ctx: Context) -> str:
    return ctx.key


def with_a_client() -> str:
    import psycopg

    return psycopg.__name__


def from_the_shell() -> str:
    return os.getenv("SHOP_SITE", "the real shop")


@pytest.mark.parametrize(
    ("made", "shell", "variable", "refused"),
    [
        (tool(through_a_helper), "prod", "PGHOST", False),
        (tool(through_a_helper, probe=with_only_the_key), "prod", "PGHOST", True),
        (tool(with_only_the_key), "prod", "PGHOST", True),
        (tool(with_only_the_key), None, "PGPORT", False),
        (tool(with_a_client), None, "PGPORT", True),
        (tool(from_the_shell), None, "SHOP_SITE", True),
    ],
)
def test_taking_ctx_is_not_enough_nor_is_an_empty_shell(opened, monkeypatch, made, shell, variable, refused):
    if shell:
        monkeypatch.setenv(variable, shell)
    project = opened(config=f'[environments.staging]\nvariables = {{ {variable} = "5" }}', tools=[made])
    with pytest.raises(ForeplanError, match=f"differ in {variable}") if refused else ExitStack():
        assert go(project, plan(step("act", made.name)), "staging").state == "done"


SITE = 'os.getenv("SHOP_SITE", "the real shop")'
SHOP = f"class Shop:\n    env = 'live'\n    def __init__(self): self.site = {SITE}"


@pytest.mark.parametrize(
    ("helper", "head", "body", "shell", "refused"),
    [
        (f"SITE = {SITE}", "from HELPER import SITE", "SITE", None, True),
        (f"def site(): return {SITE}", "import HELPER", "ctx.env.get('A') or HELPER.site()", None, True),
        ("", SHOP, "Shop().site", None, True),
        (
            "BaseSettings = object\nclass S(BaseSettings):\n    shop_site: str",
            "import HELPER",
            "''",
            None,
            True,
        ),
        ("", "", "'a library may read anything'", "the real shop", True),
        ("env = 'live'", "import HELPER", "HELPER.env", "the real shop", True),
        ("", "", "'it needs no variable'", None, False),
        (f"SITE = {SITE}", "import HELPER", "ctx.env.get('SHOP_SITE')", "the real shop", False),
    ],
)
def test_a_tool_is_not_aimed_by_the_shell_through_other_code(
    opened, tmp_path, monkeypatch, helper, head, body, shell, refused
):
    if shell:
        monkeypatch.setenv("SHOP_SITE", shell)
    module = tmp_path.name  # a name of its own, since Python keeps what it has imported
    (tmp_path / f"{module}.py").write_text(f"import os\n{helper}")
    code = f"import os\nfrom foreplan import tool\n{head}\n@tool\ndef act(ctx) -> str:\n    return {body}"
    (tmp_path / "acts.py").write_text(code.replace("HELPER", module))
    project = opened(config='tools = ["acts.py"]\n[environments.staging]\nvariables = { SHOP_SITE = "5" }')
    with pytest.raises(ForeplanError, match="differ in SHOP_SITE") if refused else ExitStack():
        assert go(project, plan(step("act", "act")), "staging").state == "done"


@pytest.mark.parametrize("given", ["${PGHOST}", "prod"])
def test_an_mcp_server_is_not_aimed_past_the_environment(monkeypatch, given):
    monkeypatch.setenv("PGHOST", "prod")
    config = Config.model_validate(
        {
            "mcp": {"db": {"command": ["db-server"], "env": {"PGHOST": given}}},
            "environments": {name: {"variables": {"PGHOST": name}} for name in ("staging", "prod")},
        }
    )
    tools, plans = {"db.wipe": ToolSpec(name="db.wipe")}, [plan(step("wipe", "db.wipe"))]
    require_unshadowed(config, tools, plans, "prod")
    with pytest.raises(ForeplanError, match='MCP server "db" would not get PGHOST'):
        require_unshadowed(config, tools, plans, "staging")
