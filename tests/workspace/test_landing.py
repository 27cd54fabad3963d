import asyncio
from dataclasses import replace

import pytest
from support.repos import Bench, commit, git, until

from foreplan.core.protocols import Outcome


def test_a_step_lands_as_one_checked_commit_with_trailers(repo, tmp_path):
    bench = Bench(repo, check=[f"git rev-parse HEAD > {tmp_path}/checked"])
    attempt = bench.attempt(
        "echo x > a.txt", id="api/login", title="Add it", writes=["a.txt"], check=["true"]
    )
    outcome = asyncio.run(bench.carry(replace(attempt, version=3)))
    assert [outcome.commit] == [bench.tip()] == bench.trace.landings
    assert (tmp_path / "checked").read_text().strip() == outcome.commit
    assert git(repo, "log", "-1", "--format=%P%n%B", outcome.commit) == (
        f"{bench.start.base}\nAdd it\n\nForeplan-Run: demo\nForeplan-Step: api/login\nForeplan-Version: 3"
    )
    assert [ok for _, ok in bench.trace.checks] == [True, True]
    assert "-one\n+x" in bench.workspace.diff(outcome.commit)


def test_no_change_or_a_failing_check_moves_nothing(repo):
    bench = Bench(repo)
    assert "changed nothing" in bench.step("echo All done", writes=["a.txt"], check=["true"]).reason
    failed = bench.step("echo x > a.txt", writes=["a.txt"], check=["echo boom; exit 4"])
    assert failed == Outcome("rejected", reason="the check `echo boom; exit 4` exited 4\nboom")
    assert bench.trace.checks == [("echo boom; exit 4", False)]
    assert bench.tip() == bench.start.base and bench.trace.landings == []


def test_work_that_is_taken_back_is_no_change(repo):
    bench = Bench(repo)
    first = bench.act(bench.attempt("echo x > a.txt", writes=["a.txt"]))
    assert "changed nothing" in bench.step("git restore a.txt", writes=["a.txt"], work=first.commit).reason


def test_a_step_with_nothing_to_fix_may_change_nothing_but_is_still_checked(repo):
    bench = Bench(repo)
    clean, faulty = {"ok": True, "findings": []}, {"ok": False, "findings": ["A bug."]}
    assert bench.step(writes=["a.txt"], needs={"review": clean}, check=["true"]) == Outcome()
    assert bench.step(writes=["a.txt"], needs={"review": clean}, check=["false"]).result == "rejected"
    assert bench.step(writes=["a.txt"], needs={"review": clean, "audit": faulty}).result == "rejected"
    assert bench.step(writes=["a.txt"], run="true") == Outcome()


def test_steps_that_pass_alone_and_fail_together(repo):
    bench = Bench(repo, check=["! (ls left && ls right && echo they clash)"])
    left, right = (bench.attempt(f"touch {name}", id=name, writes=[name]) for name in ("left", "right"))
    did_left, did_right = bench.act(left), bench.act(right)
    landed = bench.verify(left, did_left).commit
    outcome = bench.verify(right, did_right)
    assert outcome.result == "rejected" and "they clash" in outcome.reason
    assert bench.tip() == landed
    assert bench.act(bench.attempt("ls left right", writes=["right"], work=did_right.commit)).result == "ok"


def test_a_conflict_goes_to_the_agent_and_its_markers_never_land(repo):
    bench = Bench(repo)
    late = bench.attempt("echo late > a.txt", writes=["a.txt"])
    did_late = bench.act(late)
    landed = bench.step("echo early > a.txt", id="early", writes=["a.txt"]).commit
    assert "conflicts with what has landed" in bench.verify(late, did_late).reason

    lazy = bench.attempt("cat - a.txt", writes=["a.txt"], work=did_late.commit)
    did_lazy = bench.act(lazy)
    assert "Resolve each conflict" in did_lazy.output and "early\n=======\nlate" in did_lazy.output
    assert bench.verify(lazy, did_lazy).reason == "conflict markers remain in a.txt"
    assert bench.tip() == landed
    assert bench.step("sed -i '/^[<=>]/d' a.txt", writes=["a.txt"], work=did_lazy.commit).result == "ok"
    assert bench.read("a.txt") == "early\nlate"


def test_the_same_change_twice_lands_once(repo):
    bench = Bench(repo)
    attempt = bench.attempt("echo x > a.txt", writes=["a.txt"])
    acted = bench.act(attempt)
    landed = bench.step("echo x > a.txt", id="twin", writes=["a.txt"]).commit
    assert bench.verify(attempt, acted) == Outcome() and bench.tip() == landed


@pytest.mark.parametrize("moved", [False, True])
def test_a_crash_around_the_branch_moving_lands_exactly_once(repo, moved):
    bench = Bench(repo)
    attempt = bench.attempt("echo more >> a.txt", writes=["a.txt"])
    acted = bench.act(attempt)

    attempt.code = replace(attempt.code, work=acted.commit)
    candidate = asyncio.run(bench.judge.execute(replace(attempt, phase="stack"))).commit
    assert bench.tip() == bench.start.base, "the journal comes first"
    landing = replace(attempt, phase="land", code=replace(attempt.code, landing=candidate))
    if moved:
        asyncio.run(bench.judge.execute(landing))
    resumed = Bench(repo, branch=bench.code)
    resumed.step("echo other > b.txt", id="other", writes=["b.txt"])
    outcome = asyncio.run(resumed.judge.execute(landing))
    assert outcome.result == ("ok" if moved else "moved")
    outcome = outcome if moved else resumed.verify(attempt, acted)
    commits = resumed.commits()
    assert [id for id, step in commits if step == "step"] == [outcome.commit]
    assert len(commits) == 2 and bench.read("a.txt") == "one\nmore"


def test_a_dependant_starts_from_all_that_has_landed(repo):
    bench = Bench(repo)
    attempts = [bench.attempt(f"echo {name} > {name}", id=name, writes=[name]) for name in "xy"]
    for attempt, acted in [(attempt, bench.act(attempt)) for attempt in attempts]:
        bench.verify(attempt, acted)
    assert bench.act(bench.attempt("cat x y; git rev-parse HEAD")).output == f"x\ny\n{bench.tip()}"


def test_landing_holds_while_the_branch_is_checked_out_and_then_checks_the_new_tip(repo):
    bench = Bench(repo)
    git(repo, "switch", "-q", bench.code.branch)

    async def scenario():
        step = asyncio.create_task(bench.carry(bench.attempt("touch x", writes=["x"], check=["true"])))
        await until(lambda: bench.trace.holds)
        assert bench.tip() == bench.start.base
        commit(repo, {"mine.txt": "by hand"})
        git(repo, "switch", "-q", "main")
        return await step

    assert asyncio.run(scenario()).result == "ok"
    checked_out, free = bench.trace.holds
    assert f"checked out in {repo}" in checked_out and free == "" and len(bench.trace.checks) == 2
    assert {"mine.txt", "x"} < set(bench.files())


def test_only_the_steps_own_change_lands_on_a_rewound_branch(repo):
    bench = Bench(repo)
    bench.step("touch unwanted", writes=["unwanted"])
    attempt = bench.attempt("touch wanted", writes=["wanted"])
    acted = bench.act(attempt)
    git(repo, "branch", "-f", bench.code.branch, "main")
    assert bench.verify(attempt, acted).result == "ok"
    assert "wanted" in bench.files() and "unwanted" not in bench.files()


def test_each_check_has_a_deadline(repo):
    outcome = Bench(repo).step("echo x > a.txt", writes=["a.txt"], check=["sleep 600"], timeout=0.2)
    assert outcome == Outcome("rejected", reason="the check `sleep 600` ran past 0.2s")


def test_no_check_is_helped_by_what_another_changed_or_left(repo):
    bench = Bench(repo)
    checks = ["echo fixed > a.txt; mkdir out empty; touch out/x", "test -e out/x", "grep fixed a.txt"]
    assert "`grep fixed a.txt`" in bench.step("echo x > a.txt", writes=["a.txt"], check=checks).reason
    assert (
        bench.step("echo x > a.txt", writes=["a.txt"], check=["test ! -e out -a ! -e empty"]).result == "ok"
    )


def test_outside_git_steps_work_and_are_checked_in_place(tmp_path):
    bench = Bench(tmp_path, branch=False, check=["test ! -e bad"])
    assert (
        bench.step("echo x > a.txt", writes=["a.txt"], produces=["*.txt"], check=["grep x a.txt"])
        == Outcome()
    )
    assert (tmp_path / "a.txt").exists()
    assert bench.step(run="true", produces=["b.txt"]).reason == "b.txt does not exist"
    assert bench.step("touch bad", writes=["bad"]).result == "rejected"


def test_a_commands_checks_get_its_variables(tmp_path):
    bench = Bench(tmp_path, branch=False)
    attempt = bench.attempt(run='touch "$NAME"', check=['test -e "$NAME"'])
    assert asyncio.run(bench.carry(replace(attempt, args={"NAME": "a b"}))) == Outcome()


def test_a_change_does_not_follow_a_renamed_file_out_of_its_writes(repo):
    bench = Bench(repo)
    attempt = bench.attempt("echo more >> a.txt", writes=["a.txt"])
    acted = bench.act(attempt)
    landed = bench.step("mv a.txt c.txt", id="rename", writes=["a.txt", "c.txt"]).commit
    outcome = bench.verify(attempt, acted)
    assert outcome.result == "rejected" and "c.txt" in outcome.reason
    assert bench.tip() == landed
