"""Steps that share files, through the real engine and real git. The agents are scripts."""

import sys
import textwrap

import pytest
from support.repos import commit, git, make_repo
from support.runs import events, go, plan, states, step

from foreplan import ForeplanError, Project
from foreplan.core import events as ev

LINES = "".join(f"line {number}\n" for number in range(1, 41))
# `meet N` returns once N programs have come to it, which they can only if they run at the same time.
PRELUDE = """
cat > "$OUT/brief-$FOREPLAN_STEP-$FOREPLAN_ATTEMPT"; echo $FOREPLAN_STEP >> "$OUT/calls"
await() { while ! eval "$1"; do sleep 0.02; done; }
meet() { touch "$OUT/met-$FOREPLAN_STEP"; await "[ \\$(ls $OUT | grep -c ^met-) -ge $1 ]"; }
landed() { await "git -C $ROOT log --branches --format=%B | grep -qx 'Foreplan-Step: $1'"; }
"""


class Site:
    def __init__(self, folder, monkeypatch):
        self.root, self.out = make_repo(folder / "app", {"shared.txt": LINES}), folder / "out"
        self.out.mkdir()
        monkeypatch.setenv("OUT", str(self.out))
        monkeypatch.setenv("ROOT", str(self.root))

    def run(self, script, *steps, check=(), overlap="merge", roles=("executor",)):
        (self.out / "agent.sh").write_text(PRELUDE + textwrap.dedent(script))
        agents = {"script": {"command": ["sh", str(self.out / "agent.sh")]}}
        self.project = Project(
            self.root, agents=agents, roles=dict.fromkeys(roles, "script"), workspace={"check": check}
        )
        self.progress = []
        with self.project.subscribe(
            lambda run: self.progress.extend(run.headlines(routine=True, starts=True, gates=True))
        ):
            self.result = go(self.project, plan(*steps, overlap=overlap, on_failure="stop"))
        return self.result

    def calls(self):
        return sorted((self.out / "calls").read_text().split())

    def read(self, path):
        return git(self.root, "show", f"{self.result.branch}:{path}")

    def order(self):
        trailers = "--format=%(trailers:key=Foreplan-Step,valueonly)"
        return git(self.root, "log", "--reverse", trailers, f"HEAD..{self.result.branch}").split()


@pytest.fixture
def site(tmp_path, monkeypatch):
    return Site(tmp_path, monkeypatch)


def writer(id, **fields):
    return step(id, **{"writes": ["**"], "retries": 0} | fields)


def test_steps_that_share_a_file_work_and_are_checked_at_once_each_on_the_commit_that_lands(site):
    check = (
        'git rev-parse HEAD >> "$OUT/checked"; until [ $(wc -l < "$OUT/checked") -ge 3 ]; do sleep 0.02; done'
    )
    script = 'meet 3; sed -i "s/^line ${FOREPLAN_STEP#s}$/by $FOREPLAN_STEP/" shared.txt'
    result = site.run(script, writer("s1"), writer("s20"), writer("s40"), check=[check])
    assert result.state == "done"
    assert site.read("shared.txt").count("by s") == 3
    assert {step.commit for step in result.steps.values()} <= set((site.out / "checked").read_text().split())


def test_a_conflict_goes_back_with_the_other_step_s_intent_and_spends_no_attempt(site):
    script = """
        case $FOREPLAN_STEP$FOREPLAN_ATTEMPT in
        first1) meet 2; sed -i 's/^line 1$/first/' shared.txt;;
        second1) meet 2; landed first; sed -i 's/^line 1$/second/' shared.txt; touch own.txt;;
        second2) test -e own.txt && sed -i '/^[<=>]/d' shared.txt;;
        esac
    """
    result = site.run(script, writer("first", instructions="Put the greeting on top."), writer("second"))
    assert result.state == "done" and site.read("shared.txt").startswith("first\nsecond\nline 2")
    assert "Put the greeting on top." in (site.out / "brief-second-2").read_text()
    assert any("conflicts with what has landed" in entry.text for entry in site.progress)


def test_a_once_command_that_conflicts_is_not_run_again_and_its_work_is_kept(site):
    late = 'echo ran >> "$OUT/ran"; sh "$OUT/agent.sh" < /dev/null'
    script = """
        meet 2; [ $FOREPLAN_STEP = first ] || landed first
        sed -i "s/^line 1$/$FOREPLAN_STEP/" shared.txt
    """
    result = site.run(script, writer("first"), writer("second", run=late))
    assert states(result) == {"first": "done", "second": "failed"}
    kept = result.steps["second"].reason.split("the commit ")[1].split(",")[0]
    assert git(site.root, "show", f"{kept}:shared.txt").startswith("second\n")
    site.project.resolve(result.run, "second", "retry")
    assert site.project.resume(result.run).state == "failed"
    assert (site.out / "ran").read_text() == "ran\n"


def test_a_clean_merge_must_pass_the_checks_of_the_step_that_it_shares_a_file_with(site):
    script = """
        meet 2
        if [ $FOREPLAN_STEP = first ]; then sed -i 's/^line 1$/needs line 40/' shared.txt
        else landed first; sed -i '/^line 40$/d' shared.txt; fi
    """
    result = site.run(script, writer("first", check=["grep -qx 'line 40' shared.txt"]), writer("second"))
    assert states(result) == {"first": "done", "second": "failed"}
    assert 'of step "first"' in result.steps["second"].reason and site.order() == ["first"]


def test_those_behind_a_failing_candidate_land_without_it_and_are_not_blamed(site):
    script = """
        [ $FOREPLAN_STEP = bad ] || await "[ -e $OUT/bad-in-queue ]"
        touch $FOREPLAN_STEP.txt
    """
    check = """
        touch "$OUT/$FOREPLAN_STEP-in-queue"
        until [ -e "$OUT/good-in-queue" ]; do sleep 0.02; done
        test ! -e bad.txt
    """
    result = site.run(script, writer("bad"), writer("good"), check=[textwrap.dedent(check)])
    assert states(result) == {"bad": "failed", "good": "done"}
    assert site.order() == ["good"] and site.calls() == ["bad", "good"]
    assert "bad.txt" not in git(site.root, "ls-tree", "--name-only", result.branch)


def test_checks_that_disturb_one_another_are_tried_alone_and_then_take_turns(site):
    check = """
        touch "$OUT/checking-$FOREPLAN_STEP"
        until [ $(ls "$OUT" | grep -c ^checking-) = 2 ]; do sleep 0.02; done
        test -e "$OUT/tried-$FOREPLAN_STEP" || { touch "$OUT/tried-$FOREPLAN_STEP"; test $FOREPLAN_STEP = b; }
    """
    result = site.run("touch $FOREPLAN_STEP.txt", writer("a"), writer("b"), check=[textwrap.dedent(check)])
    assert result.state == "done" and site.calls() == ["a", "b"]
    assert any("take turns" in note for note in result.notes)


def test_a_slow_check_does_not_hold_up_a_quick_one_behind_it(site):
    script = '[ $FOREPLAN_STEP = slow ] || await "[ -e $OUT/slow ]"; touch $FOREPLAN_STEP.txt'
    until_quick_lands = 'touch "$OUT/slow"; until [ -e quick.txt ]; do sleep 0.05; done'
    result = site.run(script, writer("slow", check=[until_quick_lands]), writer("quick", check=["true"]))
    assert result.state == "done" and site.order() == ["quick", "slow"] and site.calls() == ["quick", "slow"]


@pytest.mark.parametrize("overlap", ["hold", "merge"])
def test_a_red_base_spends_no_attempt_and_waits_for_a_person(site, overlap):
    steps = (writer(id, writes=[f"{id}.txt"]) for id in "abc")
    result = site.run("touch $FOREPLAN_STEP.txt", *steps, check=["echo flaky; false"], overlap=overlap)
    (prompt,) = result.prompts
    assert (result.state, prompt.id) == ("waiting", "base") and "flaky" in prompt.text
    assert len(events(site.project, result.run, ev.BaseTried)) == 1
    with pytest.raises(ForeplanError, match="waive"):
        site.project.answer(result.run, "base", True)
    assert site.project.resume(result.run).state == "waiting"
    site.project.answer(result.run, "base", "waive")
    result = site.project.resume(result.run)
    assert result.state == "done" and site.calls() == ["a", "b", "c"]
    assert any("waived" in note for note in result.notes)


def test_a_person_may_hold_steps_to_a_red_base(site):
    script = "touch a.txt; [ $FOREPLAN_ATTEMPT = 1 ] || touch mended"
    run = site.run(script, writer("a", retries=1), check=["test -e mended"]).run
    site.project.answer(run, "base", "retry")
    assert site.project.resume(run).state == "done" and site.calls() == ["a", "a"]


def test_a_step_that_mends_a_red_base_lands_and_frees_those_that_waited(site):
    steps = writer("a"), writer("mend", confirm=True)
    run = site.run("touch $FOREPLAN_STEP.txt", *steps, check=["test -e mend.txt"]).run
    site.project.answer(run, "mend", True)
    site.result = site.project.resume(run)
    assert site.result.state == "done" and site.order() == ["mend", "a"] and site.calls() == ["a", "mend"]


def test_checks_are_bounded_by_the_lanes(tmp_path):
    check = "mkdir alone; sleep 0.05; rmdir alone"
    steps = (step(f"s{number}", run="true", check=[check]) for number in range(5))
    assert go(Project(tmp_path, lanes=1), plan(*steps)).state == "done"


def test_the_same_edit_of_one_line_lands_once_and_a_note_names_both_steps(site):
    script = "meet 2; sed -i 's/^line 1$/version 2/' shared.txt; touch $FOREPLAN_STEP.txt"
    result = site.run(script, writer("a"), writer("b"))
    (note,) = result.notes
    first, second = site.order()
    assert note.startswith(f'{second}: It makes the same edit as step "{first}" in shared.txt')


def test_a_resolution_that_drops_the_other_step_s_lines_is_flagged(site):
    script = """
        case $FOREPLAN_STEP$FOREPLAN_ATTEMPT in
        first1) meet 2; sed -i 's/^line 1$/first/' shared.txt;;
        second1) meet 2; landed first; sed -i 's/^line 1$/second/' shared.txt;;
        second2) sed -i '/^[<=>]/d; /^first$/d' shared.txt;;
        esac
    """
    result = site.run(script, writer("first"), writer("second"))
    flag = 'removes 1 of the lines of step "first", in shared.txt'
    assert flag in result.notes[0] and flag in git(site.root, "log", "-1", "--format=%B", result.branch)


def test_no_side_of_a_conflict_without_markers_is_dropped_silently(site):
    commit(site.root, {"logo.bin": "a\0", "redone.bin": "a\0"})
    script = r"""
        case $FOREPLAN_STEP$FOREPLAN_ATTEMPT in
        first1) meet 2; printf 'first\0' | tee logo.bin > redone.bin; rm shared.txt;;
        second1) meet 2; landed first; printf 'second\0' | tee logo.bin > redone.bin; echo x >> shared.txt;;
        second2) printf 'both\0' > redone.bin
            for side in $(grep -o '[0-9a-f]*:./FILE' "$OUT/brief-second-2" | cut -d: -f1); do
                git show $side:./logo.bin; done > "$OUT/sides";;
        esac
    """
    result = site.run(script, writer("first"), writer("second"))
    assert (site.out / "sides").read_text() == "first\0second\0"
    own, other = result.notes
    assert "drops its own change to logo.bin" in own
    assert git(site.root, "show", f"{own.split()[-1].rstrip('.')}:logo.bin") == "second\0"
    assert 'only its own shared.txt, and drops the change of step "first"' in other
    assert "logo.bin" in git(site.root, "log", "-1", "--format=%B", result.branch)
    assert "logo.bin" in site.project.ship(result.run).flags[0]


def test_the_reviewer_judges_a_resolution_that_drops_the_other_step_s_test(site):
    commit(site.root, {"test_it.py": "import it\n"})
    script = """
        case $FOREPLAN_ROLE-$FOREPLAN_STEP$FOREPLAN_ATTEMPT in
        reviewer-*) cp "$OUT/brief-$FOREPLAN_STEP-$FOREPLAN_ATTEMPT" "$OUT/review"
            echo '{"ok": false, "findings": ["A test is gone."]}';;
        *-first1) meet 2; echo 'def test_first(): assert it' >> test_it.py;;
        *-second1) meet 2; landed first; echo 'def test_second(): assert it' >> test_it.py;;
        *-second2) sed -i '/^[<=>]/d; /test_first/d' test_it.py;;
        esac
    """
    result = site.run(script, writer("first"), writer("second"), roles=("executor", "reviewer"))
    assert states(result) == {"first": "done", "second": "failed"} and "test_first" in site.read("test_it.py")
    assert 'of the lines of step "first", in test_it.py' in (site.out / "review").read_text()


def test_two_entries_under_one_new_heading_of_a_changelog_cost_no_attempt(site):
    commit(site.root, {"CHANGELOG.md": "# Changelog\n\n## 1.0\n\n- The first release.\n"})
    script = 'meet 2; sed -i "2a ## Unreleased\\\\n\\\\n- By $FOREPLAN_STEP.\\\\n" CHANGELOG.md'
    result = site.run(script, writer("a"), writer("b"))
    text = site.read("CHANGELOG.md")
    assert result.state == "done" and site.calls() == ["a", "b"]
    assert text.count("## Unreleased") == 1 and "- By a.\n" in text and "- By b.\n" in text


def test_a_cancel_evicts_a_candidate_whose_commit_is_kept_under_a_ref(site):
    check = f"{sys.executable} -c \"import foreplan; foreplan.Project('$ROOT').cancel('$FOREPLAN_RUN')\""
    result = site.run(
        "touch a.txt", writer("a"), check=[f"env -u FOREPLAN_STEP -u FOREPLAN_ROLE {check}; sleep 60"]
    )
    assert result.state == "cancelled" and site.order() == []
    (kept,) = git(site.root, "for-each-ref", "--format=%(objectname)", "refs/foreplan/candidates").split()
    assert "a.txt" in git(site.root, "ls-tree", "--name-only", kept)


def test_the_queue_s_routine_stays_out_of_the_log_and_the_progress(site):
    steps = [writer(id, run=f"touch {id}", writes=[id], check=["true"]) for id in "abc"]
    result = site.run("true", *steps, overlap="hold")
    logged = [entry.text for entry in site.project.log(result.run).entries]
    assert "held: in the merge queue" in logged and not any('"parent"' in text for text in logged)
    assert f"merged as {result.steps['a'].commit[:10]}" in logged
    assert site.progress and not any("merge queue" in entry.text for entry in site.progress)


def test_a_request_for_scope_shows_a_renamed_file_as_that(site):
    result = site.run("mv shared.txt new.txt; echo 'SCOPE: a better name'", writer("a", writes=["a"]))
    assert "rename to new.txt" in result.prompts[0].text and "line 1" not in result.prompts[0].text
