"""Every way to say yes, tried by someone who may not, and then by someone who may."""

import pytest
from support.cli import Cli
from support.runs import go, plan, states, step
from support.scripted import Scripted, writer

from foreplan import Decision, ForeplanError, PlanError, tool
from foreplan.testing import ScriptedApprover, ScriptedPlanner

sqlite = pytest.mark.parametrize("shop", ["sqlite"], indirect=True)
postgres = pytest.mark.parametrize("shop", ["postgres"], indirect=True)
GROUPS = {"managers": ["ann", "cy"]}
LARGE = {"tool": "refund", "when": "args.amount > 500", "approvers": ["managers"]}
paid = []


@tool
def refund(amount: int | None = None) -> str:
    if amount == 666:
        raise ConnectionError("the line dropped")
    paid.append(amount)
    return "ok"


@pytest.fixture(autouse=True)
def nothing_paid():
    paid.clear()


def opened(shop, **options):
    return shop.open(**{"tools": [refund], "groups": GROUPS, "policy": [LARGE]} | options)


def refunding(amount=900, *more, **fields):
    return plan(step("pay", "refund", args={"amount": amount}, **fields), *more, on_failure="stop")


def refused(match):
    return pytest.raises(ForeplanError, match=match)


def test_a_policy_asks_its_approvers_only_when_its_condition_holds(shop):
    project = opened(shop)
    assert go(project, refunding(500)).state == "done"
    assert [project.show(refunding(it)).steps[0].gate for it in (500, 501)] == [False, True]
    assert go(project, refunding(), id="r").prompts[0].approvers == ["ann", "cy"]
    for value, by in [(True, "bob"), (False, "bob"), (True, "managers"), (True, None)]:
        with refused(r"may not answer(.|\n)*It is for ann or cy"):
            project.answer("r", "pay", value, by=by)
    assert project.inbox()[0].approvers == ["ann", "cy"] and project.resume("r").state == "waiting"
    project.answer("r", "pay", True, by="cy")
    assert project.resume("r").state == "done" and paid == [500, 900]


@sqlite
def test_a_condition_limits_all_of_a_policy_and_one_that_cannot_be_judged_refuses(shop):
    project = opened(shop, policy=[{"tool": "refund", "when": "args.amount > 500", "max_calls": 0}])
    assert go(project, refunding(5)).state == "done"
    with pytest.raises(PlanError, match="at all"):
        project.approve(refunding(900))
    late = refunding("{{ steps.sum }}", step("sum", value="450 * 2"))
    assert "max_calls is 0" in go(project, late).steps["pay"].reason
    assert "cannot tell whether it applies" in go(project, refunding(None)).steps["pay"].reason
    assert paid == [5]


@sqlite
def test_a_step_and_a_policy_together_need_someone_who_meets_both(shop):
    project = opened(shop)
    go(project, refunding(approvers=["ann", "bob", "cy"], not_starter=True), id="r", by="ann")
    for by, why in [("bob", "It is for cy"), ("ann", "having started the run")]:
        with refused(why):
            project.answer("r", "pay", True, by=by)
    project.answer("r", "pay", True, by="cy")
    assert project.resume("r").state == "done"


@sqlite
def test_an_ask_is_restricted_without_being_confirmed_too(shop):
    project = opened(shop)
    go(project, plan(step("q", ask="How much?", not_starter=True)), id="r", by="Ann")
    with refused("having started the run"):
        project.answer("r", "q", "a lot", by="ann")
    project.answer("r", "q", "little", by="bob")
    assert project.resume("r").steps["q"].output == "little"


@sqlite
def test_an_approver_object_is_held_to_the_name_that_it_gives(shop):
    for by, state in [("bob", "waiting"), ("", "waiting"), ("ann", "done")]:
        approver = ScriptedApprover(default=Decision(True, by))
        result = go(
            opened(shop, approver=approver, groups={"managers": ["ann", shop.me]}), refunding(), id="r"
        )
        assert result.state == state
    assert paid == [900] and "bob may not answer" in result.notes[0]


def test_a_bulk_answer_is_refused_whole(shop):
    project = opened(shop, policy=[LARGE, {"tool": "refund", "confirm": True}])
    go(project, refunding("{{ item }}", for_each="[1, 900]"), id="r")
    with refused("bob may not answer"):
        project.answer_all(project.gates("r", "pay"), True, by="bob")
    assert len(project.answer_all(project.gates("r", "pay"), True, by="ann")) == 2


@sqlite
def test_whoever_gives_a_batch_its_rows_starts_their_runs(shop):
    project = opened(shop)
    each = plan(
        step("pay", "refund", args={"amount": "{{ inputs.n }}"}, not_starter=True), inputs=[{"name": "n"}]
    )
    project.approve(each)
    batch = project.batch(each, [{"n": "1"}, {"n": "2"}], by="bob").batch
    with refused("having started the run"):
        project.answer_all(project.gates(batch, "pay"), True, by="bob")


@sqlite
@pytest.mark.parametrize("how", ["refused", "never asked", "in doubt"])
def test_resolving_a_gated_step_is_for_its_approvers(shop, how):
    project, after = opened(shop), step("z", value="1", needs=["pay"])
    if how == "never asked":
        go(project, refunding("{{ steps.v }}", step("v", value="2.5"), after), id="r")
    else:
        go(project, refunding(666, after), id="r")
        project.answer("r", "pay", how == "in doubt", by="ann")
    assert project.resume("r").steps["pay"].state == ("in_doubt" if how == "in doubt" else "failed")
    for verdict in ("done", "retry", "failed") if how == "in doubt" else ("done",):
        with refused("bob may not resolve"):
            project.resolve("r", "pay", verdict, by="bob")
    if how == "in doubt":
        project.approver = ScriptedApprover(default=Decision("done", "bob"))
        assert project.resume("r").steps["pay"].state == "in_doubt"
    project.resolve("r", "pay", "done", by="ann")
    assert project.status("r").steps["pay"].state not in ("failed", "in_doubt")


@sqlite
def test_retrying_a_refused_step_asks_its_approvers_again(shop):
    project = opened(shop)
    go(project, refunding(), id="r")
    project.answer("r", "pay", False, by="ann")
    project.resume("r")
    assert project.retry("r", by="bob").prompts[0].approvers == ["ann", "cy"] and not paid


def test_a_gate_follows_the_groups_and_holds_where_there_is_no_policy(shop):
    go(opened(shop), refunding(), id="r")
    bare = opened(shop, policy=[], groups={})
    with refused("bob may not answer"):
        bare.answer("r", "pay", True, by="bob")
    assert bare.resume("r").prompts[0].approvers == ["ann", "cy"]
    bare.answer("r", "pay", True, by="ann")
    later = opened(shop, groups={"managers": ["dee"]})
    assert later.resume("r").prompts[0].approvers == ["dee"] and not paid
    later = opened(shop, groups={"managers": ["dee", "eve"]})
    assert later.resume("r").prompts[0].approvers == ["dee", "eve"]
    later.answer("r", "pay", True, by="eve")
    assert later.resume("r").state == "done"


@sqlite
def test_a_name_that_nobody_checked_does_not_count_once_a_restriction_comes(shop):
    before = opened(shop, policy=[], trust_by=False)
    before.approve(refunding(confirm=True), by="ann")
    before.run(refunding(confirm=True), id="r")
    before.answer("r", "pay", True, by="ann")
    after = opened(shop, approval={"approvers": ["managers"]})
    assert after.resume("r").state == "waiting" and not paid
    assert "that of ann does not count" in after.run(refunding(confirm=True), id="s").reason


def test_a_plan_is_approved_only_by_its_approvers_and_not_by_whoever_starts_it(shop):
    project, small = opened(shop, approval={"approvers": ["managers"], "not_starter": True}), refunding(1)
    for decide in (lambda: project.approve(small, by="bob"), lambda: project.reject(small, "no", by="bob")):
        with refused("bob may not"):
            decide()
    for by in ("bob", "ann", ""):
        project.approver = ScriptedApprover(default=Decision(True, by))
        assert project.run(small, by="ann").reason == "the plan awaits approval by cy"
    project.approver = None
    project.approve(small, by="ann")
    assert "that of ann does not count" in project.run(small, by="ann").reason
    project.approve(small, by="cy")
    project.approve(small, by="ann")
    assert (
        project.run(small, by="ann").state == "done"
        and project.receipts(project.runs()[0])[0].approved_by == "cy"
    )
    project.reject(small, "no", by="cy")
    project.approve(small, by="ann")
    assert project.run(small, id="other", by="ann").state == "waiting" and paid == [1]


@sqlite
def test_auto_approve_has_no_say_where_plans_are_restricted(shop):
    child = plan(step("v", value="1"))
    options = {"auto_approve": "all", "approval": {"approvers": ["managers"]}}
    project, parent = (
        opened(shop, planner=ScriptedPlanner(child), **options),
        plan(step("p", role="planner", title="Go")),
    )
    project.approve(parent, by="ann")
    project.approver = ScriptedApprover(default=Decision(True, "bob"))
    assert project.run(parent, id="r").prompts[0].kind == "child"
    with refused("bob may not approve this version"):
        project.approve("r", by="bob")
    opened(shop).approve("r", by="bob")  # in a checkout that lacks the restriction
    assert states(project.resume("r")) == {"p": "failed"}


@sqlite
@pytest.mark.parametrize("edit", [("- approvers: managers\n", ""), ("- needs: ok\n", ""), ("5}", "50}")])
def test_an_edit_that_touches_a_gate_or_what_waits_for_it_is_for_its_approvers(shop, edit):
    text = "# Pay\n\n## Steps\n\n### ok\n- ask: Well?\n- approvers: managers\n\n"
    text += '### pay\n- tool: refund\n- needs: ok\n- args: {"amount": 5}\n'
    project, file = opened(shop, auto_approve="all"), shop.write("pay.md", text)
    go(project, file)
    shop.write("pay.md", text.replace(*edit))
    assert project.resume("pay").prompts[0].kind == "revision"
    project.approve(file, by="bob")
    with refused("bob may not approve this version"):
        project.approve("pay", by="bob")
    assert (project.resume("pay").version, paid) == (1, [])
    project.approve("pay", by="ann")
    result = project.resume("pay")
    assert result.version == 2 and bool(result.prompts[0].approvers) == ("approvers" not in edit[0])


def test_a_request_for_scope_is_a_revision(tmp_path):
    site, config = Scripted(tmp_path), {"approval": {"approvers": ["tester"]}}
    site.run("echo a > a.txt; echo b > b.txt; printf 'Added.\\nSCOPE: needed'", writer("a"), config=config)
    with refused("bob may not approve this version"):
        site.project.approve("r", by="bob")
    site.project.approve("r", by="tester")
    assert site.resume().state == "done"


GATED = "# Go\n\n## Steps\n\n### go\n- run: touch gone\n- approvers: managers\n"


def test_the_command_line_takes_only_the_name_that_it_can_check(shop, monkeypatch):
    shop.write("go.md", GATED)
    shop.write("foreplan.toml", '[groups]\nmanagers = ["ann"]\n')
    assert "For ann" in shop("run", "go.md", "--yes", code=3)
    assert shop("status", "go", "--json")["prompts"][0]["approvers"] == ["ann"]
    assert f"takes your own name, {shop.me}" in shop("answer", "go", "--yes", "--by", "ann", code=2)
    for name in ("USER", "LOGNAME"):
        monkeypatch.setenv(name, "ann")
    assert f"{shop.me} may not answer" in shop("answer", "go", "--yes", code=2)
    assert f"{shop.me} may not answer" in shop("answer", "go", "--yes", "--by", "ann", code=2)
    shop.write("foreplan.toml", f'[groups]\nmanagers = ["{shop.me}"]\n')
    shop("resume", "go", code=3)
    shop("answer", "go", "--yes")
    shop("resume", "go")
    assert shop.open().receipts("go")[0].confirmed_by == shop.me


@sqlite
@pytest.mark.parametrize(("table", "code"), [('approvers = ["ann"]', 2), ("not_starter = true", 3)])
def test_yes_approves_nothing_that_is_for_someone_else(shop, table, code):
    shop.write("go.md", GATED.replace("- approvers: managers\n", ""))
    shop.write("foreplan.toml", f"[approval]\n{table}\n")
    shop("run", "go.md", "--yes", code=code)
    assert shop.open().approval("go.md").state == "awaited"
    shop.open().approve("go.md", by="ann")
    shop("run", "go.md", "--yes")


@sqlite
def test_a_terminal_asks_only_someone_who_may_answer(shop):
    shop.write("go.md", GATED + "\n### mine\n- run: touch mine\n- approvers: " + shop.me + "\n")
    shop.write("foreplan.toml", '[groups]\nmanagers = ["ann"]\n')
    with Cli(shop.folder).terminal("run", "go.md", "--yes", USER="ann", LOGNAME="ann") as terminal:
        terminal.expect("Go ahead with mine?")
        terminal.send("y\n")
        assert terminal.wait() == 3 and "Go ahead with go?" not in terminal.text
    assert [(it.step, it.confirmed_by) for it in shop.open().receipts("go")] == [("mine", shop.me)]


@postgres
def test_people_answer_from_their_own_machines_as_their_roles(shop, monkeypatch, tmp_path):
    go(opened(shop), refunding(), id="r")
    monkeypatch.chdir(tmp_path)  # with no tools and no foreplan.toml
    for role, code in [("bob", 2), ("ann", 0)]:
        shop.server.sql(
            shop.database, f"CREATE ROLE {role} LOGIN IN ROLE pg_read_all_data, pg_write_all_data"
        )
        with monkeypatch.context() as own:
            own.setenv("FOREPLAN_JOURNAL", shop.server.url(shop.database).replace("postgres@", f"{role}@"))
            shop("answer", "r", "pay", "--yes", code=code)
    project = opened(shop)
    assert project.resume("r").state == "done" and project.receipts("r")[0].confirmed_by == "ann"


@sqlite
@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[groups]\nmanagers = []", 'foreplan.toml:2: error: the group "managers" needs names'),
        ('[groups]\na = ["b"]\nb = ["ann"]', 'holds the group "b"'),
        ("[approval]\napprovers = []", "needs names"),
        ('[groups]\nmanagers = ["ann"]\n[approval]\napprovers = ["manager"]', 'Did you mean "managers"'),
        ('[[policy]]\ntool = "x"\nwhen = "inputs.n > 1"', 'cannot read "inputs"'),
        ('[[policy]]\ntool = "x"\nwhen = "args.n >"', "is not a condition"),
    ],
)
def test_a_mistake_in_the_configuration_is_named(shop, text, said):
    shop.write("foreplan.toml", text)
    with refused(said):
        shop.open()


@sqlite
def test_a_mistake_in_a_plan_or_an_argument_of_a_condition_is_named(shop):
    with pytest.raises(PlanError, match='Did you mean "managers"'):
        opened(shop).approve(refunding(approvers=["manager"]))
    with refused('"amont" in when'):
        opened(shop, policy=[LARGE | {"when": "args.amont > 1"}]).approve(refunding())
