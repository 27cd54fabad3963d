import json
import sys

import pytest
from support.model_server import ModelServer

from foreplan import Project

PLAN = "plans/hire.md"


@pytest.fixture(autouse=True)
def approved(cli, example):
    example("recruiting")
    cli("approve", PLAN)


def letters(cli):
    return cli.sql("hiring.db", "SELECT candidate, kind, salary FROM letters WHERE NOT revoked ORDER BY id")


def test_thirty_candidates_run_from_one_file_with_no_model_call(cli):
    unqualified = {f"C{n}" for n in range(5, 31, 5)}
    unclear = {f"C{n}" for n in range(2, 31, 4)}
    salaries = dict(row.split(",") for row in (cli.folder / "candidates.csv").read_text().split()[1:])
    suitable = salaries.keys() - unqualified - unclear
    with ModelServer() as model:
        cli.configure(model.toml())
        runs = cli("run", PLAN, "--inputs", "candidates.csv", "--json", code=3).json["runs"]
        assert len(runs) == 30
        assert sorted(letters(cli)) == sorted((id, "rejection", None) for id in unqualified | unclear)

        gates = {run["prompts"][0]["args"]["candidate"]: run["run"] for run in runs if run["prompts"]}
        checks = dict(cli.sql("hiring.db", "SELECT candidate, clear FROM checks"))
        assert gates.keys() == suitable == {id for id, clear in checks.items() if clear}
        assert not checks.keys() & unqualified
        with Project(cli.folder) as project:
            for run in gates.values():
                project.answer(run, "offer", True, by="manager")
        cli("resume", "--all")
        sent = letters(cli)
        runs = cli("run", PLAN, "--inputs", "candidates.csv", "--json").json["runs"]
    assert model.requests == []
    assert [run["state"] for run in runs] == ["done"] * 30
    assert letters(cli) == sent
    assert len(sent) == 30
    assert {id: pay for id, kind, pay in sent if kind == "offer"} == {
        id: int(salaries[id]) for id in suitable
    }


def test_no_offer_follows_a_rejection(cli):
    cli("run", PLAN, "--input", "candidate=C6")
    cli.sql("hiring.db", "UPDATE candidates SET clear = 1 WHERE id = 'C6'")
    second = cli("run", PLAN, "--input", "candidate=C6", "--again", "--json", code=1).json
    assert "send_rejection has already been called" in second["reason"]
    assert letters(cli) == [("C6", "rejection", None)]


def test_no_offer_precedes_a_clear_check_even_if_the_plan_says_so(cli):
    text = (cli.folder / PLAN).read_text()
    cli.write("unchecked.md", text.replace("- when: `steps.check.clear`\n", ""))
    assert "background_check" in cli("run", "unchecked.md", "--yes", "--input", "candidate=C6", code=2).err

    cli.write(
        "heedless.md", text.replace("- when: `steps.check.clear`", "- needs: check").split("### reject")[0]
    )
    run = cli("run", "heedless.md", "--yes", "--input", "candidate=C6", "--json", code=1).json
    assert "`after.background_check.clear` is false" in run["reason"]
    assert letters(cli) == []


def test_a_manager_who_says_no_stops_the_offer(cli):
    cli("run", PLAN, "--input", "candidate=C3", "--id", "c3", code=3)
    cli("answer", "c3", "offer", "--no", "--by", "manager")
    assert "manager did not confirm" in cli("resume", "c3", "--json", code=1).json["reason"]
    assert letters(cli) == []


def test_a_withdrawal_in_mid_run_cancels_that_run_alone(cli):
    with cli.terminal("run", PLAN, "--input", "candidate=C3", "--id", "c3") as terminal:
        terminal.expect("Go ahead with offer?")
        cli.sql("hiring.db", "UPDATE candidates SET withdrawn = 1 WHERE id = 'C3'")
        cli("run", PLAN, "--input", "candidate=C4", "--id", "c4", code=3)
        terminal.send("y\n")
        assert terminal.wait() == 1
    run = cli("status", "c3", "--json").json
    assert run["state"] == "cancelled"
    assert "has not withdrawn" in run["reason"]
    cli("answer", "c4", "offer", "--yes")
    cli("resume", "--all")
    assert letters(cli) == [("C4", "offer", 95000)]


def test_a_changed_band_revises_the_offer_and_nothing_else(cli, tmp_path_factory):
    brief = tmp_path_factory.mktemp("planner") / "brief.txt"
    revision = {
        "steps": [{"id": "offer", "args": {"candidate": "{{ inputs.candidate }}", "salary": 90000}}],
        "assumptions": [{"id": "in_band", "expect": ["output.low <= 90000 && 90000 <= output.high"]}],
    }
    script = f"import sys; open(sys.argv[1], 'a').write(sys.stdin.read()); print({json.dumps(revision)!r})"
    command = [sys.executable, "-c", script, str(brief)]
    cli.configure(f'[roles]\nplanner = "scripted"\n[agents.scripted]\ncommand = {json.dumps(command)}\n')
    cli("run", PLAN, "--input", "candidate=C3", "--id", "c3", code=3)
    cli("answer", "c3", "offer", "--yes", "--by", "manager")
    cli.sql("hiring.db", "UPDATE band SET mid = 85000, high = 90000")

    assert [p["kind"] for p in cli("resume", "c3", "--json", code=3).json["prompts"]] == ["revision"]
    assert '"high": 90000' in brief.read_text()
    assert "90000" in cli("diff", "c3").out
    cli("approve", "c3")
    (gate,) = cli("resume", "c3", "--json", code=3).json["prompts"]  # the yes was for another salary
    assert (gate["kind"], gate["args"]["salary"]) == ("confirm", 90000)
    assert letters(cli) == []

    cli("answer", "c3", "offer", "--yes", "--by", "manager")
    run = cli("resume", "c3", "--json").json
    assert run["version"] == 2
    assert {step["id"]: step["attempts"] for step in run["steps"]} == {
        "screen": 1,
        "check": 1,
        "offer": 1,
        "reject": 0,
    }
    assert letters(cli) == [("C3", "offer", 90000)]


def test_with_no_planner_a_changed_band_fails_the_offer(cli):
    cli("run", PLAN, "--input", "candidate=C3", "--id", "c3", code=3)
    cli("answer", "c3", "offer", "--yes")
    cli.sql("hiring.db", "UPDATE band SET high = 90000")
    assert "in_band" in cli("resume", "c3", "--json", code=1).json["reason"]
    assert letters(cli) == []
