"""Shipping with git alone: no remote, or one that is a folder."""

import subprocess

import pytest
from support.repos import commit, fingerprint, git, write
from support.shipping import adds, step

from foreplan import ForeplanError

BRANCH = "foreplan/work"
EDIT = step("edit", "sed -i s/two/ours/ app.txt", "app.txt")


def subjects(shipment):
    return [it.subject for it in shipment.commits]


def test_with_no_remote_the_branch_becomes_a_fast_forward_and_nothing_else_changes(team):
    seen = team.base / "seen"
    team.run(adds("a", check=["test -f a.txt"]), acceptance={"check": [f"git rev-parse HEAD >{seen}"]})
    before = team.git("rev-parse", BRANCH)
    main = commit(team.folder, {"new.txt": "new\n"})
    write(team.folder, {"README.md": "stashed\n"})
    team.git("stash")
    team.git("switch", "-c", "elsewhere")
    write(team.folder, {"app.txt": "staged\n", "loose.txt": "loose\n"})
    team.git("add", "app.txt")

    def users():
        refs = team.git("for-each-ref", "refs/heads/main", "refs/heads/elsewhere", "refs/stash")
        return fingerprint(team.folder), refs

    untouched, shipment = users(), team.project.ship("work")
    assert users() == untouched
    assert (shipment.state, shipment.base, shipment.base_commit) == ("ready", "main", main)
    assert shipment.remedies == [f"git switch main && git merge --ff-only {BRANCH}"]
    assert seen.read_text().strip() == shipment.commit == team.git("rev-parse", BRANCH)
    assert team.git("rev-parse", f"{BRANCH}^", shipment.previous).split() == [main, before]
    assert [check.ok for check in shipment.checks] == [True, True]

    seen.unlink()
    assert team.project.ship("work").commit == shipment.commit and not seen.exists()
    subprocess.run(shipment.remedies[0], shell=True, check=True, cwd=team.folder)
    assert team.project.ship("work").state == "merged"


def test_it_rebases_onto_the_fetched_base_and_pushes_only_once_agreed(team):
    team.add_remote()
    team.run(adds("a"))
    moved, refs = team.push_as_colleague({"b.txt": "b\n"}), team.git("rev-parse", "main", "origin/main")
    waiting = team.project.ship("work", confirm=lambda shipment: False)
    assert (waiting.state, waiting.base, team.on_remote()) == ("waiting", "origin/main", None)
    shipped = team.project.ship("work")
    assert (shipped.state, shipped.commit, team.on_remote()) == ("shipped", waiting.commit, waiting.commit)
    assert team.git("rev-parse", f"{BRANCH}^") == moved
    assert team.git("rev-parse", "main", "origin/main") == refs
    assert f"shipped {shipped.commit[:8]} to origin/{BRANCH}" in team.project.status("work").notes[-1]


def test_a_step_that_merges_keeps_the_merge_and_its_own_changes(team):
    team.git("switch", "-q", "-c", "side")
    side = commit(team.folder, {"side.txt": "side\n"})
    team.git("switch", "-q", "main")
    team.run(step("join", "git merge -q --no-ff side && echo own >own.txt", "side.txt", "own.txt"))
    main = commit(team.folder, {"new.txt": "new\n"})
    assert team.project.ship("work").files == ["own.txt", "side.txt"]
    assert team.git("rev-parse", f"{BRANCH}^@").split() == [main, side]


def test_a_resolution_changes_only_conflicted_files_and_is_shown(team):
    team.run(EDIT)
    commit(team.folder, {"app.txt": "one\ntheirs\nthree\n"})
    team.script(
        **{
            "resolve-conflicts": """
            case $(wc -l <"$1/calls") in
                1) printf 'one\\nboth\\nthree\\n' >app.txt; echo more >>README.md ;;
                2) ;;
                3) printf 'one\\nboth\\nthree\\n' >app.txt ;;
            esac"""
        }
    )
    shipment = team.project.ship("work")
    assert (shipment.state, shipment.files, len(team.calls())) == ("ready", ["app.txt"], 3)
    assert "conflict markers remain in app.txt" in team.brief("resolve-conflicts")
    assert "```data\nDo edit\n" in team.brief("resolve-conflicts")
    assert team.git("show", f"{BRANCH}:app.txt") == "one\nboth\nthree"
    (resolution,) = shipment.resolutions
    assert resolution.files == ["app.txt"] and "+both" in resolution.diff and "-theirs" in resolution.diff
    assert shipment.flags == ['A model resolved the conflicts of "Do edit" in app.txt.']
    assert shipment.usage.calls == 3


def test_an_unresolved_conflict_leaves_the_branch_to_be_rebased_by_hand(team):
    team.add_remote()
    team.run(EDIT)
    team.project.ship("work")
    main = team.push_as_colleague({"app.txt": "one\ntheirs\nthree\n"})
    team.script(**{"resolve-conflicts": "echo BLOCKED: they contradict each other"})
    before, shipment = team.git("rev-parse", BRANCH), team.project.ship("work")
    assert shipment.state == "failed" and "they contradict each other" in shipment.reason
    assert team.git("rev-parse", BRANCH) == before
    mend = "echo both >app.txt && git add app.txt && GIT_EDITOR=true git rebase --continue && git switch main"
    subprocess.run(f"{shipment.remedies[1]}; {mend}", shell=True, check=True, cwd=team.folder)
    assert subjects(team.project.ship("work")) == ["Do edit"] and len(team.calls()) == 1
    assert team.git("show", f"{team.on_remote()}:app.txt") == "both"
    assert team.git("rev-parse", f"{team.on_remote()}^") == main


def test_flags_have_what_an_agent_left_undone_and_nothing_of_the_users_files(team):
    team.script(a=f"echo a >a.txt; touch '{team.folder}/diary.txt'; echo 'NOT DONE: the French text'")
    team.run({"id": "a", "role": "executor", "instructions": "Write it", "writes": ["a.txt"]})
    assert any("diary.txt" in note for note in team.project.status("work").notes)
    assert team.project.ship("work").flags == ["The agent of step a notes what it left out: the French text"]


def test_entries_stay_under_unreleased_when_main_cuts_a_release(make_team):
    team = make_team(files={"CHANGELOG.md": "# Changes\n\n## Unreleased\n\n- Old\n\n## 1.0\n\n- First\n"})
    team.run(step("log", "sed -i 's/^- Old/&\\n- Ours/' CHANGELOG.md", "CHANGELOG.md"))
    released = "## 1.1\n\n- Old\n\n## 1.0\n\n- First"
    commit(team.folder, {"CHANGELOG.md": f"# Changes\n\n## Unreleased\n\n{released}\n"})
    assert team.project.ship("work").state == "ready" and not team.calls()
    assert team.git("show", f"{BRANCH}:CHANGELOG.md") == f"# Changes\n\n## Unreleased\n\n- Ours\n\n{released}"


def test_a_check_that_main_breaks_stops_the_push_and_a_follow_up_mends_it(team):
    team.add_remote()
    team.run(adds("a", check=["grep -q two app.txt"]))
    team.push_as_colleague({"app.txt": "changed\n"})
    for _ in range(2):
        failed = team.project.ship("work")
        assert (failed.state, team.on_remote()) == ("failed", None)
    assert failed.remedies == ["foreplan followup work 'make the check `grep -q two app.txt` pass'"]
    later = team.follow(step("mend", "echo two >>app.txt", "app.txt"))
    assert "the check `grep -q two app.txt` exited 1" in team.brief("planner")
    shipment = team.project.ship(later)
    assert (shipment.state, shipment.runs) == ("shipped", ["work", later])
    assert team.git("show", f"{shipment.commit}:app.txt") == "changed\ntwo"


def test_the_reviewer_judges_the_acceptance_on_the_new_commit(team):
    team.script(
        reviewer="""
        if [ -e veto ]; then echo '{"ok": false, "findings": ["Vetoed"]}'; else echo '{"ok": true}'; fi"""
    )
    team.run(adds("a"), acceptance={"accept": ["It reads well"]})
    commit(team.folder, {"veto": "of main\n"})
    shipment = team.project.ship("work")
    assert shipment.state == "failed" and "Vetoed" in shipment.reason
    assert "+++ b/a.txt" in team.brief("reviewer") and "of main" not in team.brief("reviewer")
    team.script(reviewer="exit 9")
    shipment = team.project.ship("work")
    assert "gave no verdict" in shipment.reason and shipment.remedies == ["foreplan ship work"]


def test_only_a_person_or_its_own_plan_excuses_a_check(team):
    scaffold = step("scaffold", "touch tmp.txt", "tmp.txt", check=["test -f tmp.txt"])
    tidy = step("tidy", "mv tmp.txt a.txt", "tmp.txt", "a.txt", needs=["scaffold"])
    team.run(scaffold, tidy, acceptance={"check": ["test -f a.txt"]})
    team.follow(step("rename", "mv a.txt b.txt", "a.txt", "b.txt"), acceptance={"check": ["test -f b.txt"]})
    assert team.project.ship("work").remedies[1] == "foreplan ship work --waive 'test -f a.txt'"
    with pytest.raises(ForeplanError, match="cannot be waived"):
        team.project.ship("work", waive=["test -f b.txt"])
    shipment = team.project.ship("work", waive=["test -f a.txt"])
    assert shipment.state == "ready" and shipment.flags == [
        "The check `test -f a.txt` did not pass; a person waived it.",
        "The check `test -f tmp.txt` did not pass; later steps of its own plan had already made it fail.",
    ]


def test_a_check_that_fails_on_every_commit_is_not_put_down_to_later_steps(team):
    (tool := team.base / "tool").touch()
    team.run(adds("a", check=[f"test -f {tool}"]), adds("b", needs=["a"]))
    tool.unlink()
    shipment = team.project.ship("work")
    assert shipment.state == "failed" and shipment.flags == []


def test_the_plans_own_checks_are_tried_on_the_new_commit(team):
    team.run(adds("a"), check=["test ! -f veto"])
    commit(team.folder, {"veto": "of main\n"})
    shipment = team.project.ship("work")
    assert shipment.state == "failed" and "test ! -f veto" in shipment.reason


def test_a_step_with_for_each_is_checked_once_for_each_item(team):
    each = {"for_each": "['a', 'b']", "args": {"NAME": "{{ item }}"}, "check": ['test -f "$NAME.txt"']}
    team.run(step("add", 'touch "$NAME.txt"', "*.txt", **each))
    shipment = team.project.ship("work")
    assert shipment.state == "ready" and [it.ok for it in shipment.checks] == [True, True]


def test_hooks_are_the_checkouts_and_run_before_the_checks_and_commits_are_signed(make_team):
    team = make_team(files={".pre-commit-config.yaml": "the user's\n"})
    log, key = team.base / "log", team.base / "key"
    formatter = "for f in *.txt; do grep -q ours $f && sed -i s/ours/OURS/ $f && exit 1; done; exit 0"
    team.hook("pre-commit", f"cat .pre-commit-config.yaml >>{log}\n{formatter}", "hooks")
    team.hook("commit-msg", 'echo "Signed-off-by: $(git config user.name)" >>"$1"', "hooks")
    commit(team.folder, {})
    hijack = f"echo 'echo hijacked >>{log}' >hooks/pre-commit; echo branch >.pre-commit-config.yaml"
    team.run(
        EDIT,
        step("again", "sed -i 's/ours/ours too/' app.txt", "app.txt", needs=["edit"]),
        step("hijack", hijack, "hooks", ".pre-commit-config.yaml", needs=["again"]),
        acceptance={"check": [f"grep -i 'ours too' app.txt >{team.base}/checked"]},
    )
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    (team.base / "signers").write_text(f"ada@example.com {key.with_suffix('.pub').read_text()}")
    settings = {
        "core.hooksPath": "hooks",
        "commit.gpgsign": "true",
        "gpg.format": "ssh",
        "user.signingkey": key,
    }
    for name, value in (settings | {"gpg.ssh.allowedSignersFile": team.base / "signers"}).items():
        team.git("config", name, value)
    untouched, shipment = fingerprint(team.folder), team.project.ship("work")
    assert shipment.state == "ready" and not team.calls() and fingerprint(team.folder) == untouched
    assert set(log.read_text().splitlines()) == {"the user's"}
    assert (team.base / "checked").read_text() == "OURS too\n"
    assert team.git("show", f"{BRANCH}:.pre-commit-config.yaml") == "branch"
    shape = "--format=%G? %an %(trailers:key=Signed-off-by,valueonly,separator=%x2C)"
    assert team.git("log", shape, f"main..{BRANCH}").splitlines() == ["G Ada Ada"] * 3


def test_what_a_hook_refuses_is_mended_by_a_follow_up_or_reworded(team):
    team.run(step("bad", "echo TODO >a.txt", "a.txt"))
    team.hook("pre-commit", "! git diff --cached | grep ^+TODO")
    team.hook("commit-msg", 'grep -q ^feat: "$1" || { echo "Start with feat:"; exit 1; }')
    failed = team.project.ship("work")
    assert (failed.state, failed.reason) == ("failed", "your pre-commit hook exited 1\n+TODO")
    team.follow(adds("a"))
    team.script(reword="echo 'feat: add a'")
    shipment = team.project.ship("work")
    assert (shipment.state, subjects(shipment)) == ("ready", ["feat: add a"])
    assert "Start with feat:" in team.brief("reword")
    assert "Foreplan-Step: a" in team.git("log", "-1", BRANCH)


def test_it_stops_for_commits_that_were_never_pushed(team):
    team.add_remote()
    commit(team.folder, {"private.txt": "mine\n"}, "Not for anyone")
    team.run(adds("a"))
    with pytest.raises(ForeplanError, match=r'never pushed: .* "Not for anyone"') as refusal:
        team.project.ship("work")
    assert team.on_remote() is None
    remedy = str(refusal.value).partition("published: ")[2].partition("\n")[0]
    subprocess.run(remedy, shell=True, check=True, cwd=team.folder)
    assert subjects(team.project.ship("work")) == ["Do a"]

    team.git("switch", "-q", BRANCH)
    commit(team.folder, {"a.txt": "by hand\n"}, "By hand")
    with pytest.raises(ForeplanError, match="is checked out in"):
        team.project.ship("work")
    team.git("switch", "-q", "main")
    with pytest.raises(ForeplanError, match=r'never pushed: .* "By hand"'):
        team.project.ship("work")


def test_what_others_push_is_never_overwritten(team):
    team.add_remote()
    team.run(adds("a"))
    team.project.ship("work")
    team.follow(adds("b"))
    theirs = []

    def overtaken(shipment):
        theirs.append(team.push_as_colleague({"theirs.txt": "theirs\n"}, BRANCH))
        team.git("fetch", "-q")  # which would renew a lease that named no commit
        return True

    team.push_as_colleague({"main.txt": "main\n"})
    with pytest.raises(ForeplanError, match="someone has just pushed"):
        team.project.ship("work", confirm=overtaken)
    assert team.on_remote() == theirs[0]
    shipment = team.project.ship("work")
    assert subjects(shipment) == ["Do a", "A colleague's change", "Do b", "Merge branch 'main'"]
    assert shipment.commits[1].id == theirs[0] and shipment.files == ["a.txt", "b.txt", "theirs.txt"]
    assert team.project.ship("work").commit == shipment.commit == team.on_remote()


def test_a_name_that_other_work_has_on_the_remote_is_left_alone(team):
    team.add_remote()
    theirs = team.push_as_colleague({"theirs.txt": "theirs\n"}, BRANCH, start="main")
    team.run(adds("a"))
    shipment = team.project.ship("work")
    assert (team.on_remote(), team.on_remote(f"{BRANCH}-2")) == (theirs, shipment.commit)
    assert shipment.files == ["a.txt"]


@pytest.mark.parametrize("how", ["--squash", "--no-ff"])
def test_after_a_merge_only_the_new_work_is_shipped(team, how):
    team.add_remote()
    team.run(EDIT, step("again", "sed -i s/ours/again/ app.txt", "app.txt", needs=["edit"]))
    team.project.ship("work")
    git(clone := team.colleague(), "merge", "-q", how, "--no-commit", f"origin/{BRANCH}")
    commit(clone, {}, "Merged")
    commit(clone, {"app.txt": "one\nchanged since\nthree\n"})
    git(clone, "push", "-q", "origin", "HEAD:main")
    assert team.project.unmerged() == ["work"]
    team.git("pull", "-q")
    assert team.project.unmerged() == []
    assert team.project.ship("work").state == "merged"
    team.git("branch", "-D", BRANCH)
    later = team.follow(adds("b"))
    shipment = team.project.ship("work")
    assert (subjects(shipment), shipment.files, shipment.runs) == (["Do b"], ["b.txt"], [later])
    assert team.on_remote() == shipment.commit and team.calls() == ["planner"]


def test_it_needs_a_done_run_a_known_base_and_a_person(team, monkeypatch):
    team.git("branch", "other")
    team.git("switch", "-q", "--detach")
    team.run(adds("a"), step("b", "false", "b.txt", needs=["a"], retries=0), state="failed")
    with pytest.raises(ForeplanError, match="run work is not done"):
        team.project.ship("work")
    team.follow(adds("b"))
    with pytest.raises(ForeplanError, match="--onto BRANCH"):
        team.project.ship("work")
    assert "Run work ended as failed" in team.project.ship("work", onto="other").flags[0]
    assert team.project.ship("work").base == "other"
    monkeypatch.setenv("FOREPLAN_STEP", "a")
    with pytest.raises(ForeplanError, match="that is for a person"):
        team.project.ship("work")


def test_status_names_the_commits_that_are_on_the_branch_after_each_rebase(team):
    team.add_remote()
    team.run(adds("a"), adds("b", needs=["a"]))
    for name in ("one", "two"):
        team.push_as_colleague({name: ""})
        commits = [it.id for it in team.project.ship("work").commits]
        assert [it.commit for it in team.project.status("work").steps.values()] == commits


def test_a_branch_that_is_checked_out_can_be_meant(team):
    team.run(adds("a"))
    team.git("switch", "-q", "foreplan/work")
    assert team.project.unmerged() == ["work"]


def test_a_push_that_a_hook_refuses_ends_with_the_command_that_goes_on(team):
    team.add_remote()
    team.run(adds("a"))
    team.hook("pre-push", "echo Not on Fridays; exit 1")
    with pytest.raises(ForeplanError, match=r"(?s)Not on Fridays.*foreplan ship work$") as refusal:
        team.project.ship("work")
    assert "password" not in str(refusal.value)


def test_a_resolution_says_which_side_it_drops_where_its_diff_is_empty(team):
    team.add_remote()
    team.run(step("a", r"printf 'mine\0' >logo.bin; rm app.txt; touch a.txt", "logo.bin", "app.txt", "a.txt"))
    team.push_as_colleague({"logo.bin": "theirs\0", "app.txt": "edited\n"})
    team.script(**{"resolve-conflicts": "rm app.txt; echo Done"})
    shipment = team.project.ship("work")
    assert shipment.state == "shipped", shipment.reason
    (flag,) = shipment.flags
    assert "drops what others did to app.txt" in flag and "drops what the branch did to logo.bin" in flag
