"""A rollback acts only on what is known, keeps to its plan, and stops at what cannot be taken back."""

import pytest
from support.runs import go, plan, step
from support.shop import CRASH, sh

from foreplan import ForeplanError, Project
from foreplan.testing import ScriptedApprover, ScriptedPlanner


def reversible(id, **fields):
    return sh(id, **{"run": "true", "undo": f"echo un{id} >> log"} | fields)


def broken(*needs):
    return sh("smoke", "false", effect="read", needs=needs)


MIGRATION = (
    reversible("expand"),
    sh("backfill", "true", effect="idempotent", needs=["expand"]),
    sh("contract", "true", needs=["backfill"]),
    reversible("announce", needs=["contract"]),
    reversible("aside"),
)


@pytest.mark.parametrize("on_failure", ["undo", "stop"])
def test_what_an_irreversible_step_depended_on_is_kept_until_a_person_forces_it(shop, on_failure):
    shop.start(*MIGRATION, broken("announce", "aside"), on_failure=on_failure)
    if on_failure == "stop":
        shop.project.undo("run")
    assert sorted(shop.log) == ["unannounce", "unaside"]
    assert "Kept, because contract depended on it: expand" in shop.reason
    assert (shop.project.undo("run").state, len(shop.log)) == ("undone", 2)
    assert (shop.project.undo("run", force=True).state, shop.log[2:]) == ("undone", ["unexpand"])


def test_a_rollback_that_crashes_still_keeps_it(shop):
    shop.start(*MIGRATION[:3], reversible("announce", needs=["contract"], undo=CRASH))
    shop.crash("undo('run')")
    assert (shop.resume().state, shop.asks) == ("waiting", [("doubt", "announce")])
    assert (shop.resolve("announce", "done").state, shop.log) == ("undone", [])


def test_a_clean_up_and_an_irreversible_step_that_never_ran_keep_nothing(shop):
    tidy = sh("tidy", after=["smoke"], always=True)
    shop.start(reversible("a"), broken("a"), sh("drop", needs=["smoke"]), tidy, on_failure="undo")
    assert shop.log == ["tidy", "una"]


def planned(folder, children, *steps, **fields):
    approver = ScriptedApprover({"child": True, "revision": True}, default=None)
    project = Project(folder, planner=ScriptedPlanner(*children), approver=approver)
    return project, go(project, plan(*steps, **fields), id="run")


def part(id="part", **fields):
    return step(id, role="planner", title="Plan it", **fields)


@pytest.mark.parametrize(
    ("child", "steps"),
    [
        ([sh("contract", "true")], [reversible("expand"), part(needs=["expand"]), broken("part")]),
        ([reversible("expand")], [part(), sh("contract", "true", needs=["part"]), broken("contract")]),
    ],
)
def test_dependence_reaches_across_plans(plain, child, steps):
    _, result = planned(plain.folder, [plan(*child)], *steps, on_failure="undo")
    assert (result.state, plain.log) == ("undone", []) and "Kept" in result.reason


def test_what_a_revision_has_replaced_is_kept_too(plain):
    expand, rest = reversible("expand", check=["false"]), (sh("contract", "true", needs=["mend"]),)
    revision = plan(sh("mend", "true", effect="idempotent"), *rest)
    project, result = planned(plain.folder, [revision], expand, sh("contract", "true", needs=["expand"]))
    assert result.state == "done"
    assert "Kept, because contract depended on it: expand" in project.undo("run").reason and not plain.log


def test_an_irreversible_step_that_a_person_did_by_hand_keeps_it(shop):
    shop.start(reversible("expand"), sh("contract", confirm=True, needs=["expand"]))
    shop.answer("contract", False)
    assert shop.resolve("contract", "done").state == "done"
    assert (shop.project.undo("run").state, shop.log) == ("undone", [])


def test_a_repeatable_step_that_got_halfway_keeps_what_it_was_filling(shop):
    move = reversible("move", run="false", effect="idempotent", needs=["expand"])
    shop.start(reversible("expand"), move, on_failure="undo")
    assert shop.log == [] and "May have acted, and not undone: move" in shop.reason


@pytest.mark.parametrize(("verdict", "undone"), [("done", []), ("failed", ["unexpand"])])
def test_a_person_says_whether_a_failed_irreversible_command_acted(shell, verdict, undone):
    shell.start(reversible("expand"), sh("contract", "false", needs=["expand"]), on_failure="undo")
    assert (shell.asks, shell.log) == ([("doubt", "contract")], [])
    shell.resolve("contract", verdict)
    assert (shell.asks, shell.log) == ([], undone)


def test_nobody_is_asked_where_it_makes_no_difference(shell):
    shell.start(*MIGRATION[:3], sh("mail", "false", needs=["contract"]), on_failure="undo")
    assert shell.asks == [] and "Kept" in shell.reason


@pytest.mark.parametrize(("probe", "undone"), [("false", ["una"]), ("true", ["unfolder", "una"])])
def test_a_probe_says_whether_a_failed_command_is_to_be_undone(shell, probe, undone):
    shell.start(
        reversible("a"), reversible("folder", run="false", probe=probe, needs=["a"]), on_failure="undo"
    )
    assert (shell.asks, shell.log) == ([], undone)


@pytest.mark.parametrize("probe", [{}, {"probe": "exit 2"}])
@pytest.mark.parametrize(("verdict", "undone"), [("failed", ["una"]), ("done", ["unfolder", "una"])])
def test_or_else_a_person_does(plain, probe, verdict, undone):
    folder = reversible("folder", run="false", needs=["a"], **probe)
    plain.start(reversible("a"), folder, broken("folder"), on_failure="undo")
    assert (plain.resume().state, plain.asks, plain.log) == ("waiting", [("doubt", "folder")], [])
    assert (plain.resolve("folder", verdict).state, plain.log) == ("undone", undone)


def test_a_retry_that_never_began_does_not_hide_what_the_first_attempt_did(shell):
    shell.start(reversible("expand"), sh("contract", "false", needs=["expand"]))
    shell.project.resolve("run", f"{shell.prefix}contract", "retry")
    assert (shell.project.undo("run").state, shell.asks) == ("waiting", [("doubt", "contract")])
    assert (shell.resolve("contract", "done").state, shell.log) == ("undone", [])


def test_what_a_failed_command_printed_is_not_given_to_its_undo(shell):
    cut = sh("cut", "echo half; false", undo='echo "rm-$FOREPLAN_OUTPUT" >> log')
    shell.start(cut, on_failure="undo")
    shell.resolve("cut", "done")
    assert (shell.asks, shell.log) == ([("output", "cut")], [])
    shell.resolve("cut", "done", output="r3")
    assert (shell.asks, shell.log) == ([], ["rm-r3"])


@pytest.mark.parametrize(
    ("parent", "state", "undone"), [("stop", "failed", ["undraft"]), ("undo", "undone", ["undraft", "undb"])]
)
def test_a_child_plan_undoes_only_its_own(plain, parent, state, undone):
    child = plan(reversible("draft"), broken("draft"), on_failure="undo")
    steps = reversible("db"), part(needs=["db"])
    assert planned(plain.folder, [child], *steps, on_failure=parent)[1].state == state
    assert plain.log == undone


def test_other_plans_go_on_and_the_parents_clean_up_follows_the_rollback(plain):
    children = plan(reversible("draft"), broken("draft"), on_failure="undo"), plan(reversible("page"))
    steps = part(), part("other", after=["tidy"]), sh("tidy", after=["part"], always=True)
    project, result = planned(plain.folder, children, *steps, on_failure="stop")
    assert (plain.log, result.steps["other"].state) == (["undraft", "tidy"], "done")
    with pytest.raises(ForeplanError, match="rolled back"):
        project.resolve("run", "part/smoke", "retry")


def test_a_childs_rollback_survives_a_crash(plain):
    draft = reversible("draft", effect="idempotent", undo=f"{CRASH}; touch gone")
    child = plan(draft, step("go", ask="Go on?", needs=["draft"]), on_failure="undo")
    planned(plain.folder, [child], reversible("db"), part(needs=["db"]), on_failure="stop")
    plain.project.answer("run", "part/go", False)
    plain.crash()
    assert (plain.resume().state, plain.state("part/draft"), plain.log) == ("failed", "undone", [])


def test_a_redone_step_is_undone_once_and_in_its_place(shop):
    fill = reversible("fill", run="mkdir filled", effect="idempotent", confirm=True, needs=["make"])
    shop.start(reversible("make", effect="idempotent"), fill)
    shop.answer("fill")
    shop.redo("make")
    result = shop.project.undo("run")
    assert (result.state, shop.log) == ("undone", ["unfill", "unmake"]) and "Cannot" not in result.reason


def test_a_step_that_was_skipped_when_redone_is_still_undone(shop):
    shop.write("flag", "on")
    look = sh("look", "cat flag", effect="read")
    shop.start(look, reversible("set", effect="idempotent", when='steps.look == "on"'))
    shop.write("flag", "off")
    shop.redo("look")
    assert (shop.project.undo("run").state, shop.log) == ("undone", ["unset"])
