import json
from pathlib import Path

from support.repos import make_repo

from foreplan import Plan, Project

SEVEN = """
### look: Look the candidate up
- tool: echo
- args: `{"value": "17"}`
- effort: 3m

### refs: Call the references
- run: `true`
- effect: read
- uses: phone
- effort: 20m

### school: Verify the degree
- run: `true`
- effect: read
- uses: phone
- check: `test -d .`
- effort: 5m

### send: Send the offer
- tool: offer
- args: `{"who": "Ada"}`
- when: `steps.look == "17"`
- confirm: yes
- effort: 1m

### start: Agree a start date
- ask: When can they start?
- needs: send

### laptop: Order a laptop
- run: `echo ordered`
- needs: send, refs
- undo: `echo cancelled`
- effort: 2m

### end: Tell "everyone" <b>
- run: `echo welcome`
- after: laptop
- effort: 1m

Be warm.
"""


def test_seven_steps_fit_a_screen_with_all_that_matters(cli):
    cli.plan(SEVEN, head="Goal: Hire Ada.")
    out = cli("show", "p.md").out
    lines = out.splitlines()
    assert len(lines) <= 24 and max(map(len, lines)) <= 80
    rows = {line.split()[0]: line for line in lines if line[:1].strip()}
    assert "← look" in rows["send"] and "CONFIRM · once, with undo" in rows["send"]
    assert [id for id, row in rows.items() if "IRREVERSIBLE" in row] == ["end"]
    for fact in (
        'offer {"who": "Ada"}',
        "undo: echo cancelled",
        "refs and school share phone",
        "25m on 4 lanes",
    ):
        assert fact in out
    assert "critical path: refs → school" in out and "instructions (show --full)" in out
    assert "Be warm." in cli("show", "p.md", "--full").out
    assert Plan.from_dict(cli("show", "p.md", "--json").json).digest == Plan.load(cli.folder / "p.md").digest
    chart = cli("show", "p.md", "--mermaid").out
    assert 's7["end: Tell #34;everyone#34; #60;b#62; (irreversible)"]' in chart
    assert "s1 --> s4" in chart and "s6 -.-> s7" in chart


def test_a_review_is_json_and_knows_gates_that_come_from_policy(cli):
    cli.plan('### send\n- tool: offer\n- args: `{"who": "Ada"}`')
    with Project(cli.folder, policy=[{"tool": "offer", "confirm": True}]) as project:
        found = json.loads(json.dumps(project.show(cli.folder / "p.md").to_dict()))
    assert [(s["gate"], s["effect"], s["irreversible"]) for s in found["steps"]] == [(True, "once", False)]
    assert found["approval"]["state"] == "awaited" and found["trials"] is None


def test_nothing_that_will_run_is_cut_short_or_can_pose_as_another_line(cli):
    words = [f"word{number}" for number in range(120)]
    steps = [{"id": "a", "run": f"echo {' '.join(words)}\nApprove it  true", "check": ["test -e last"]}]
    assumptions = [{"text": "It is there.", "check": ["test -e assumed"]}]
    plan = {
        "title": "T",
        "steps": steps,
        "assumptions": assumptions,
        "acceptance": {"check": ["test -e all"]},
    }
    cli.write("p.json", json.dumps(plan))
    with cli.terminal("show", "p.json") as terminal:
        assert terminal.wait() == 0
    lines = terminal.text.splitlines()
    assert {*words, "last", "assumed", "all"} <= set(terminal.text.split())
    assert max(map(len, lines)) <= 80
    assert sum(line.startswith("Approve it") for line in lines) == 1


def test_a_waived_step_shows_its_reason_and_not_what_will_never_run(cli):
    cli.write("tasks.md", "# Tasks\n\n- [x] T001 Add the model in src/a.py\n- [x] T002 Test it\n")
    out = cli("import", "tasks.md").out
    assert "Nothing is left to run" in out
    shown = cli.follow(out, "show").out
    assert shown.count("waive: ") == 2 and "writes:" not in shown


def test_check_gives_every_problem_with_its_line(cli):
    cli.plan("### a\n- tool: ecko\n- needs: nowhere")
    ran = cli("check", "p.md", "--json", code=2)
    errors = [problem for problem in ran.json["diagnostics"] if problem["severity"] == "error"]
    assert ran.json["ok"] is False and [problem["line"] for problem in errors] == [8, 9]
    assert "p.md:8: error:" in ran.err and 'Did you mean "echo"?' in ran.err
    assert "p.md:9: error:" in cli("show", "p.md", code=2).err


def test_checks_run_only_when_tried_and_show_remembers_them(cli, tmp_path):
    make_repo(cli.folder)
    mark = tmp_path / "tried"
    cli.plan(f"### a\n- run: `touch new`\n- writes: new\n- check: `test -e new`\n- check: `touch {mark}`")
    assert cli("check", "p.md", "--json").json["ok"] and not mark.exists()
    found = cli("check", "p.md", "--try", "--json").json
    assert [trial["verdict"] for trial in found["trials"]] == ["red", "green"]
    assert "check-green" in [problem["code"] for problem in found["diagnostics"]]
    assert "proves nothing" in cli("show", "p.md").out
    with open(cli.folder / "foreplan.toml", "a") as file:
        file.write('[workspace]\ncheck = ["false"]\n')
    assert "proves nothing" not in cli("show", "p.md").out  # they were tried in another workspace
    assert "fails before any work is done" in cli("check", "p.md", "--try", code=2).out


def test_a_misplaced_input_is_told_its_flag(cli):
    cli.plan("### a\n- run: `true`")
    assert "Put --input before" in cli("run", "p.md", "invoice=A-1", code=2).err
    assert "use run --inputs" in cli("run", "p.md", "--input", "p.md", code=2).err


def test_an_edit_needs_approval_again_and_the_diff_leads_with_its_risk(cli):
    file = cli.plan('### send\n- tool: offer\n- args: `{"who": "Ada"}`\n- confirm: yes')
    assert cli("diff", "p.md", "--json").json["diff"] is None
    digest = cli("approve", "p.md", "--by", "manager", "--json").json["digest"]
    assert "approved by manager" in cli("show", "p.md").out
    file.write_text(file.read_text().replace("- confirm: yes", ""))
    assert cli("diff", "p.md").out.startswith("! ")
    assert "It has changed" in cli("approve", "p.md", "--digest", digest, code=2).err
    cli("reject", "p.md", "--why", "keep the gate")
    assert "rejected the plan: keep the gate" in cli("run", "p.md", code=3).out
    assert cli.effects() == []


def test_show_and_diff_say_what_has_changed_since_the_plan_was_sent_back(cli):
    cli.plan("### a\n- run: `rm old`")
    cli("reject", "p.md", "--why", "keep a copy")
    cli.plan("### a\n- run: `mv old kept`")
    for verb in ("show", "diff"):
        changes = cli(verb, "p.md").out.partition("sent back: keep a copy")[2]
        assert "rm old" in changes and "mv old kept" in changes


def test_a_plan_that_was_approved_for_one_input_is_not_offered_for_all(cli):
    cli.plan('### a\n- run: `echo $TO`\n- args: `{"TO": "{{ inputs.to }}"}`', head="## Inputs\n- to: Who")
    cli("approve", "p.md", "--input", "to=ann")
    said = cli("run", "p.md", "--input", "to=bob", code=3).out
    assert "foreplan approve p.md --input to=bob --digest" in said


def test_the_plan_in_the_readme_gets_no_warning(cli):
    readme = (Path(__file__).parents[2] / "README.md").read_text()
    cli.write("hello.md", readme.partition("```markdown\n")[2].partition("```")[0])
    assert "hello.md is valid ·" in cli("check", "hello.md").out


def test_a_program_that_the_workspace_lacks_is_told_before_approval(cli):
    cli.write("foreplan.toml", '[workspace]\nsetup = "no-such-installer sync"\n')
    warning = "`no-such-installer sync` needs no-such-installer"
    cli.plan("### a\n- run: `touch x`\n- writes: x")
    assert warning in cli("show", "p.md").out and warning in cli("check", "p.md").out
    cli.plan("### a\n- run: `true`")
    assert warning not in cli("show", "p.md").out
