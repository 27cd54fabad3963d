"""The commands that call a planner, which here is a script that prints fixed replies."""

from support.repos import make_repo

SEND = '### send\n- tool: offer\n- args: `{"who": "Ada"}`\n'


def test_plan_and_revise_write_the_file_and_run_nothing(cli):
    cli.script_planner(SEND, SEND + "- confirm: yes")
    ran = cli("plan", "Hire Ada", "--json")
    assert "Planner: scripted, from" in ran.err and "Hire Ada" in cli.brief(1)
    path = ran.json["path"]
    assert path.startswith("plans/") and f"foreplan show {path}" in cli("status").out
    assert "~ step send: confirm" in cli("revise", path, "Add a gate").out
    assert "confirm: yes" in (cli.folder / path).read_text() and cli.effects() == []


def test_status_does_not_ask_again_for_a_plan_that_was_approved_under_another_name(cli):
    cli.script_planner(SEND, SEND)
    assert "Planning: #" not in cli("plan", "Hire Ada").err  # the planner's reply is no progress to report
    assert "awaits approval" in cli("status").out
    cli("do", "Hire Ada", "--yes")
    assert "awaits approval" not in cli("status").out


def test_do_with_no_terminal_stops_for_approval_unless_told_yes(cli):
    cli.script_planner(SEND, SEND.replace("Ada", "Bo"))
    out = cli("do", "Hire Ada", code=3).out
    assert 'offer {"who": "Ada"}' in out and "foreplan approve plans/" in out
    assert cli("do", "Hire Bo", "--yes", "--json").json["state"] == "done"
    assert cli.effects() == ["offered Bo"]


def test_do_hands_a_plan_that_needs_inputs_over_to_run(cli):
    steps = SEND.replace("Ada", "{{ inputs.who }}")
    cli.script_planner(f"# Hire\n\n## Inputs\n- who: The candidate.\n\n## Steps\n\n{steps}")
    cli.follow(cli("do", "Hire someone", "--yes", code=2).err.replace("VALUE", "Bo"), "run")
    assert cli.effects() == ["offered Bo"]


def test_do_tries_checks_only_when_asked_then_revises_and_runs(cli, tmp_path):
    mark = tmp_path / "tried"
    cli.script_planner(SEND + f"- check: `touch {mark}`", SEND.replace("Ada", "Bo"))
    with cli.terminal("do", "Hire someone") as terminal:
        terminal.expect("[t]ry")
        assert "check: touch" in terminal.text and not mark.exists()
        terminal.send("t\n")
        terminal.expect("proves nothing")
        terminal.expect("Approve?")
        terminal.send("r\n")
        terminal.expect("What should change?")
        terminal.send("Make it Bo\n")
        terminal.expect('tool: offer {"who": "Bo"}')
        terminal.expect("Approve?")
        terminal.send("y\n")
        assert terminal.wait() == 0
    assert mark.exists() and "Make it Bo" in cli.brief(2) and cli.effects() == ["offered Bo"]


def test_do_shows_a_file_again_if_it_was_edited_and_takes_no_for_an_answer(cli):
    cli.script_planner(SEND)
    with cli.terminal("do", "Hire Ada") as terminal:
        terminal.expect("Approve?")
        (file,) = (cli.folder / "plans").iterdir()
        file.write_text(file.read_text().replace("Ada", "Eve"))
        terminal.send("y\n")
        terminal.expect('{"who": "Eve"}')
        terminal.expect("Approve?")
        terminal.send("n\n")
        terminal.expect("Why not?")
        terminal.send("wrong person\n")
        assert terminal.wait() == 3
    assert "rejected the plan: wrong person" in terminal.text and cli.effects() == []


def test_replan_gives_a_diff_that_awaits_approval(cli):
    cli.plan(SEND + "- confirm: yes")
    cli.script_planner(SEND.replace("Ada", "Bo"))
    cli("run", "p.md", "--yes", code=3)
    out = cli("replan", "p", "--why", "Ada withdrew").out
    assert "Ada withdrew" in out and '+   {"who": "Bo"}' in out
    diff = cli("diff", "p", "--json").json["diff"]
    assert diff["changed"] == ["send"]
    assert set(diff) == {"risks", "changes", "added", "removed", "changed", "small"}
    assert 'offer {"who": "Bo"}' in cli("show", "p").out
    cli.follow(out, "approve")
    assert cli("resume", "p", "--json").json["version"] == 2
    assert cli.effects() == ["offered Bo"]


def test_a_child_plan_and_its_revision_are_approved_in_place(cli):
    broken = "### go\n- run: `false`\n- effect: read\n- retries: 0\n"
    cli.plan("### stream: Plan the rest\n- role: planner")
    cli.script_planner(broken, broken.replace("false", "true"))
    with cli.terminal("run", "p.md", "--yes") as terminal:
        for shown in ("run: false", "+   true"):
            terminal.expect(shown)
            terminal.expect("Approve?")
            terminal.send("y\n")
        assert terminal.wait() == 0


def test_a_queue_builds_a_branch_for_each_goal_and_names_conflicts(cli):
    make_repo(cli.folder)
    plan = "# Say {0}\n\n## Steps\n\n### say\n- run: `echo {0} > word`\n- writes: word\n"
    cli.script_planner(plan.format("one"), plan.format("two"))
    (cli.folder / "goals.txt").write_text("# Today\nSay one\n\nSay two\n", encoding="utf-16")
    ran = cli("do", "--queue", "goals.txt", "--yes", "--json")
    assert [run["state"] for run in ran.json["runs"]] == ["done", "done"]
    assert ran.json["conflicts"] == [
        {"branches": [run["branch"] for run in ran.json["runs"]], "files": ["word"]}
    ]
    assert "conflict in word" in ran.err
