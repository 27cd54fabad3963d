"""Whole plans that land code, through the real program."""

import json
import os
import subprocess
import sys

import pytest
from support.cli import until
from support.repos import commit, fingerprint

ONE = """
    ### one: Write one
    - writes: one.txt
    - check: `test -s one.txt`
"""


def attempts(result):
    return {step["id"]: step["attempts"] for step in result["steps"]}


@pytest.mark.parametrize("findings", [[], ["one.txt should say 2"]])
def test_a_fix_step_must_change_something_only_if_the_review_found_something(shop, findings):
    steps = """
    ### review: Review it
    - role: reviewer
    - needs: one

    ### fix: Fix the findings
    - needs: review
    - writes: one.txt
    """
    shop.plan(
        ONE + steps,
        one="echo 1 > one.txt",
        review=f"test -s one.txt; echo '{json.dumps({'ok': not findings, 'findings': findings})}'",
        fix='[ $FOREPLAN_ATTEMPT = 1 ] || { told "should say 2"; told "changed nothing"; echo 2 > one.txt; }',
    )
    assert attempts(shop.run())["fix"] == 1 + len(findings)
    assert shop.landed() == ["one", "fix"][: 1 + len(findings)]


def test_a_refused_acceptance_is_mended_by_a_revision_and_judged_again(shop):
    revision = {"steps": [{"id": "two", "title": "Write two", "writes": ["two.txt"]}]}
    shop.plan(
        ONE + "\n    ## Acceptance\n    - check: `test -s one.txt`\n    - accept: Both numbers are there.\n",
        on_failure="replan",
        one="echo 1 > one.txt",
        two="echo 2 > two.txt",
        planner=f"told 'two is missing'; test -s one.txt; echo '{json.dumps(revision)}'",
        judge="""
            told 'Both numbers are there.'; told '+++ b/one.txt'
            if [ -e two.txt ]; then echo '{"ok": true, "findings": []}'
            else echo '{"ok": false, "findings": ["two is missing"]}'; fi
        """,
    )
    assert [prompt["kind"] for prompt in shop.run(code=3)["prompts"]] == ["revision"]
    assert shop.landed() == ["one"]
    shop("approve", "work")
    assert shop("resume", "work", "--json").json["state"] == "done"
    assert shop.landed() == ["one", "two"]
    assert "Foreplan-Version: 2" in shop.git("log -1 --format=%B foreplan/work")


def test_a_blocked_step_is_revised_and_lands_with_its_new_scope(shop):
    revision = {"steps": [{"id": "one", "writes": ["one.txt", "README.md"]}]}
    shop.plan(
        ONE,
        on_failure="replan",
        one="""
            case $BRIEF in
              *'`README.md`'*) echo more >> README.md; echo 1 >> one.txt ;;
              *) echo begun > one.txt; echo 'BLOCKED: the README must change too' ;;
            esac
        """,
        planner=f"told 'the README must change too'; echo '{json.dumps(revision)}'",
    )
    shop.run(code=3)
    shop("approve", "work")
    shop("resume", "work")
    assert shop.landed() == ["one"]
    assert shop.read("README.md") == "Hello\nmore"
    assert "begun" in shop.saved("one.txt")


def test_a_child_plan_lands_code_within_its_parents_ceiling(shop):
    def child(path):
        return json.dumps(
            {"title": "Child", "steps": [{"id": "two", "title": "Write two", "writes": [path]}]}
        )

    steps = """
    ### more: Plan the rest
    - role: planner
    - needs: one
    - writes: lib
    - check: `test -s lib/two.txt`

    ### last: Use it
    - run: `cp lib/two.txt last.txt`
    - needs: more
    - writes: last.txt
    """
    shop.plan(
        ONE + steps,
        one="echo 1 > one.txt",
        planner=f"""
            test -s one.txt
            case $BRIEF in
              *'Its problems'*) echo '{child("lib/two.txt")}' ;;
              *) echo '{child("two.txt")}' ;;
            esac
        """,
        two="mkdir lib; cp one.txt lib/two.txt",
    )
    assert [prompt["kind"] for prompt in shop.run(code=3)["prompts"]] == ["child"]
    shop("approve", "work")
    shop("resume", "work")
    assert shop.landed() == ["one", "more/two", "last"]
    assert shop.read("last.txt") == "1"


@pytest.mark.parametrize("action", [{}, {"run": "echo bad > two.txt"}])
def test_a_plans_own_check_holds_for_the_commits_of_its_child_plan(shop, action):
    step = {"id": "two", "title": "Write two", "writes": ["two.txt"], "retries": 0} | action
    shop.plan(
        "### more: Plan the rest\n- role: planner\n- writes: two.txt\n",
        on_failure="stop\n- check: `! grep -rq bad --include=two.txt .`",
        planner=f"echo '{json.dumps({'title': 'Child', 'on_failure': 'stop', 'steps': [step]})}'",
        two="told 'grep -rq bad'; echo bad > two.txt",
    )
    shop.run(code=3)
    shop("approve", "work")
    shop("resume", "work", code=1)
    assert shop.landed() == []
    assert "the check `! grep -rq bad --include=two.txt .` exited 1" in shop.step("more/two")["reason"]


@pytest.mark.parametrize("change", ["one.txt", "agent", "workspace"])
def test_an_approval_goes_stale_when_what_it_relied_on_changes(shop, change):
    shop.plan(ONE, one="echo 1 > one.txt")
    shop("approve", "plans/work.md")
    commit(shop.folder, {"unrelated.txt": "fine"})
    if change == "agent":
        shop.configure(roles=shop.toml.replace('["sh",', '["sh", "-e",'))
    elif change == "workspace":
        shop.configure(workspace='check = ["true"]')
    else:
        commit(shop.folder, {"one.txt": "mine"})
    reason = shop("run", "plans/work.md", "--json", code=3).json["reason"]
    assert "stale" in reason and change in reason and "unrelated" not in reason
    assert not shop.git("branch --list foreplan/work")
    shop("approve", "plans/work.md")
    shop("run", "plans/work.md")
    assert shop.landed() == ["one"]


def test_an_agent_cannot_approve_or_answer(shop):
    shop.write("plans/other.md", "# Other\n\n## Steps\n\n### go\n- run: `true`\n")
    shop.plan(
        ONE + "\n    ### gate: Ship it\n    - run: `true`\n    - confirm: yes\n",
        one=f"""
            for folder in . '{shop.folder}'; do
              (cd "$folder"; foreplan approve '{shop.folder}/plans/other.md' || echo $?) 2>&1
              (cd "$folder"; foreplan answer work gate --yes || echo $?) 2>&1
            done > one.txt
        """,
    )
    assert [prompt["id"] for prompt in shop.run(code=3)["prompts"]] == ["gate"]
    said = shop.read("one.txt")
    assert said.count("that is for a person") == said.split("\n").count("2") == 4
    shop("run", "plans/other.md", code=3)


def test_landing_holds_while_the_user_has_the_branch_checked_out(shop):
    shop.plan(ONE, one="mark begun; await go; echo 1 > one.txt")
    with shop.running() as process:
        shop.marked("begun")
        shop.git("switch -q foreplan/work")
        (shop.marks / "go").touch()
        until(lambda: "is checked out in" in shop.step("one")["reason"])
        assert f"is checked out in {shop.folder}" in " ".join(shop("status", "work").out.split())
        assert shop.landed() == []
        shop.git("commit -q --allow-empty -m Mine")
        shop.git("switch -q main")
        assert process.wait() == 0
    assert shop.git("log --format=%s main..foreplan/work").split("\n") == ["Write one", "Mine"]


def test_a_tool_with_writes_lands_what_it_puts_in_its_folder(shop):
    tools = """
        from foreplan import Context, tool

        @tool(effect="idempotent")
        def stamp(ctx: Context) -> None:
            (ctx.folder / "one.txt").write_text("1")
    """
    shop.write("tools.py", tools)
    shop.configure('tools = ["tools.py"]')
    shop.plan(ONE + "    - tool: stamp\n")
    shop.run()
    assert shop.read("one.txt") == "1" and not (shop.folder / "one.txt").exists()


def test_work_that_could_not_be_saved_lands_once_it_can_be(shop):
    shop.plan("### one\n- run: `echo 1 > one.txt`\n- writes: one.txt\n")
    shop.git("update-ref refs/foreplan/work HEAD")  # in the way of the refs below it
    assert "could not be saved" in shop.run(code=3)["steps"][0]["reason"]
    assert "until a resume can" in shop("resume", "work", code=3).out
    shop.git("update-ref -d refs/foreplan/work")
    shop("resolve", "work", "one", "--done")
    assert "could not be saved" not in shop("resume", "work").out
    assert shop.read("one.txt") == "1"


def test_the_sandbox_keeps_an_agent_from_the_checkout_and_the_journal(shop, bubblewrap):
    shop.configure(workspace="sandbox = true")
    shop.plan(
        ONE + "    - accept: It says so.\n",
        one=f"""
            touch '{shop.folder}/stray' || echo checkout >> one.txt
            ls '{shop.folder}/.git/foreplan' | grep . || echo journal >> one.txt
            mark outside || echo elsewhere >> one.txt
        """,
        judge="""test -s one.txt; echo '{"ok": true}'""",
    )
    before = fingerprint(shop.folder)
    shop.run()
    assert shop.read("one.txt").split() == ["checkout", "journal", "elsewhere"]
    assert fingerprint(shop.folder).keys() == before.keys()


@pytest.mark.parametrize("steps", [ONE, "### go\n- run: `true`\n- check: `false`\n"])
def test_a_trial_does_not_run_a_setup_that_a_run_would_refuse(shop, steps):
    shop.configure(workspace=f'setup = "touch {shop.marks}/ran || pip install -e ."')
    shop.plan(steps)
    assert "your own Python environment" in shop("check", "plans/work.md", "--try", code=2).err
    assert not (shop.marks / "ran").exists()


def test_checks_test_the_lane_when_the_project_is_installed_editable(shop, tmp_path):
    pyproject = """
        [build-system]
        requires = ["hatchling"]
        build-backend = "hatchling.build"
        [project]
        name = "shop"
        version = "1"
    """
    commit(shop.folder, {"pyproject.toml": pyproject, "src/shop/__init__.py": "PRICE = 1\n"})
    venv = tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    install = "-m pip install -q --no-index --no-deps --no-build-isolation --editable . --prefix"
    subprocess.run([sys.executable, *install.split(), venv], cwd=shop.folder, check=True)
    shop.env["PATH"] = f"{venv / 'bin'}{os.pathsep}{os.environ['PATH']}"
    check = "import shop, sys; sys.exit(None if shop.PRICE > 0 else shop.__file__)"
    shop.plan(
        f"### price: Change the price\n- writes: src\n- check: `python -c '{check}'`\n- retries: 0\n",
        price="echo 'PRICE = -1' > src/shop/__init__.py",
    )
    before = {path: path.read_bytes() for path in venv.glob("lib/**/*") if path.is_file()}
    assert "check-1/src/shop/__init__.py" in shop.run(code=1)["steps"][0]["reason"]
    assert shop.landed() == []
    assert {path: path.read_bytes() for path in venv.glob("lib/**/*") if path.is_file()} == before
    subprocess.run([venv / "bin/python", "-c", check], check=True)
