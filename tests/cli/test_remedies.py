"""Every remedy follows from what is known of an attempt, and works as it is printed."""

import json
import shlex
import time
from functools import partial

import pytest

from foreplan import Decision, Project, ReadOnlyProject
from foreplan.journal import open_store
from foreplan.testing import ScriptedApprover

PAY = "### pay\n- run: `echo paid >> effects.txt; test -e mended`"
PROBE = "\n- probe: `test -e effects.txt`"
READER = '\n### tell\n- run: `echo "$X" >> effects.txt`\n- args: `{"X": "{{ steps.pay }}"}`'
MIGRATION = """
### note
- run: `true`
- undo: `echo unnoted >> effects.txt`
### expand
- run: `true`
- undo: `echo shrunk >> effects.txt`
### contract
- run: `true`
- needs: expand
"""
MAINTENANCE = """
### close
- run: `true`
- effect: idempotent
### work
- ask: Go on?
- needs: close
### reopen
- run: `test -e mended && echo open >> effects.txt`
- effect: idempotent
- retries: 0
- after: work
- always: yes
"""


def offered(cli):
    """Each remedy that does something, as its last words and the fact under which it is right."""
    remedies = cli("status", "p", "--json").json["remedies"]
    assert cli("status", "--json").json["runs"][0]["remedies"] == remedies
    printed = cli("status", "p").out
    assert all(it["command"] in printed and it["when"] in printed for it in remedies)
    words = [(it["command"].split(), it["when"]) for it in remedies if it["about"] != "run"]
    return [(" ".join([said[1], *said[3:]]), when) for said, when in words if said[1] != "log"]


def take(cli, when, code=0):
    remedy = next(it for it in cli("status", "p", "--json").json["remedies"] if it["when"] == when)
    return cli(*shlex.split(remedy["command"].replace("JSON", "7"))[1:], code=code)


@pytest.mark.parametrize(
    ("steps", "head", "expected"),
    [
        (PAY, "", [("resolve pay --retry", "if it did not"), ("resolve pay --done", "if it acted")]),
        (
            PAY + READER,
            "",
            [("resolve pay --retry", "if it did not"), ("resolve pay --done --output JSON", "if it acted")],
        ),
        (
            PAY + PROBE,
            "",
            [
                ("resolve pay --done", "if its work is complete"),
                ("resolve pay --retry", "if the effect is gone"),
            ],
        ),
        (
            PAY + "\n- probe: `false`",
            "",
            [("resolve pay --retry", ""), ("resolve pay --done", "if its work is complete")],
        ),
        ("### pay\n- run: `true`\n- check: `false`", "", [("resolve pay --retry", "if the cause is mended")]),
        (
            "### pay\n- tool: lost",
            "",
            [
                ("resolve pay --done", "if it acted"),
                ("resolve pay --retry", "if it did not"),
                ("resolve pay --failed", "if it did not"),
            ],
        ),
        (
            PAY + "\n- undo: `true`",
            "- on_failure: undo",
            [("resolve pay --done", "if it acted"), ("resolve pay --failed", "if it did not")],
        ),
        *(
            (
                f"### pay\n- run: `true`\n- undo: `{undo}`\n- check: `false`",
                "- on_failure: undo",
                [
                    ("resolve pay --done", "if the effect is gone"),
                    ("resolve pay --retry", "if the effect is still there"),
                ],
            )
            for undo in ("false", "kill -9 $$")
        ),
        (
            "### pay\n- run: `touch effects.txt; kill -9 $$`" + PROBE + READER,
            "",
            [("resolve pay --done --output JSON", "")],
        ),
    ],
)
def test_each_remedy_names_the_fact_that_it_rests_on_and_is_accepted(cli, steps, head, expected):
    cli.plan(steps, head=head)
    cli("run", "p.md", "--yes", code=None)
    assert offered(cli) == expected
    take(cli, expected[-1][1]) if expected[-1][1] else cli("resolve", "p", "pay", "--done", "--output", "7")


def test_a_receipt_says_whether_a_failed_command_acted(cli):
    cli.plan(PAY)
    cli("run", "p.md", "--yes", code=1)
    assert "failed, and may have acted" in cli("receipts", "p").out
    take(cli, "if it acted")
    assert "failed, after it had acted" in cli("receipts", "p").out
    cli("resume", "p")
    assert cli.effects() == ["paid"]


def test_an_undo_that_keeps_something_is_not_complete_until_it_is_forced(cli):
    cli.plan(MIGRATION)
    cli("run", "p.md", "--yes")
    with Project(cli.folder) as project:
        found = project.preview_undo("p")
        lists = (found.undone, found.kept, project.preview_undo("p", force=True).kept)
        assert [[it.step for it in some] for some in lists] == [["note"], ["expand"], []]
        assert found.blockers == ["contract"]
    cli("undo", "p", code=1)
    assert offered(cli) == [("undo --force", "if nothing that they hold is still needed")]
    assert cli.effects() == ["unnoted"]
    take(cli, "if nothing that they hold is still needed")
    assert cli.effects() == ["unnoted", "shrunk"] and offered(cli) == []


def test_on_a_terminal_an_undo_is_shown_first_and_a_no_changes_nothing(cli):
    cli.plan(MIGRATION + MAINTENANCE)
    cli("run", "p.md", "--yes", code=3)
    cli.write("mended", "")
    for key, code, effects in (("n", 2, []), ("y", 1, ["open", "unnoted"])):
        with cli.terminal("undo", "p") as terminal:
            terminal.expect("Undo p?")
            terminal.send(f"{key}\n")
            assert (terminal.wait(), cli.effects()) == (code, effects)
        said = " ".join(terminal.text.split())
        assert all(it in said for it in ("Runs first reopen", "Undoes note", "Keeps expand", "undo contract"))


def test_a_clean_up_that_was_skipped_is_named(cli):
    cli.plan(MAINTENANCE)
    cli("run", "p.md", "--yes", code=3)
    cli.write("mended", "")
    assert "The clean-up reopen was skipped" in cli("cancel", "p", "--now").out
    assert offered(cli) == [("show", "")] and cli.effects() == []


def test_a_clean_up_that_failed_can_be_run_after_a_cancel(cli):
    cli.plan(MAINTENANCE)
    cli("run", "p.md", "--yes", code=3)
    out = cli("cancel", "p").out
    cli.write("mended", "")
    cli.follow(out, "resolve p reopen --retry")
    assert cli.effects() == ["open"] and offered(cli) == []


def test_a_secret_that_has_changed_is_to_be_put_back(cli):
    cli.write("foreplan.toml", 'secrets = ["TOKEN"]\n')
    cli.plan(f'### pay\n- run: `echo "$TOKEN"`\n### wait\n- ask: Go?{READER}\n- needs: wait')
    cli("run", "p.md", "--yes", code=3, TOKEN="the-first-secret")
    cli("answer", "p", "wait", "--yes")
    cli("resume", "p", code=3, TOKEN="the-second-secret")
    assert offered(cli) == [("resume", "if the variable has its earlier value again")]


def test_an_ask_shows_when_it_expires_and_every_listing_knows_that_it_has(cli, monkeypatch):
    cli.plan("### paid\n- ask: Paid?\n- timeout: 1h", head="- on_failure: stop")
    with monkeypatch.context() as patched:
        patched.setattr(time, "time", lambda now=time.time: now() - 7200)
        earlier = partial(open_store, clock=time.time)
        patched.setattr("foreplan.project.components.open_store", earlier)
        with Project(cli.folder) as project:
            project.approve(cli.folder / "p.md")
            project.run(cli.folder / "p.md")
            assert [prompt.id for prompt in project.inbox()] == ["paid"]
    with ReadOnlyProject(cli.folder) as project:
        assert project.inbox() == []
    assert "paid has expired" in cli("status").out and offered(cli) == [("resume", "")]
    assert "takes no more answers" in cli("answer", "p", "paid", "--yes", code=2).err
    cli.follow(cli("resume", "p", code=1).out, "resolve p paid --retry")
    cli("resume", "p", code=3)
    assert "Expires" in cli("status", "p").out and "Expires" in cli("status").out


def test_redo_reopens_what_follows_and_refuses_what_may_not_happen_twice(cli):
    cli.plan(
        "### look\n- run: `echo look >> effects.txt`\n- effect: read\n"
        + PAY
        + "\n- needs: look\n- confirm: yes"
    )
    cli.write("mended", "")
    cli("run", "p.md", "--yes", code=3)
    out = cli("redo", "p", "look").out
    assert "Reopened look and pay" in out
    cli.follow(cli.follow(out, "resume", code=3).out, "answer")
    cli("resume", "p")
    assert cli.effects() == ["look", "look", "look", "paid"]  # evidence is read again after a wait
    assert "may not happen twice" in cli("redo", "p", "look", code=2).err


@pytest.mark.parametrize("probe", ["", PROBE])
def test_the_terminal_asks_for_an_output_that_the_plan_reads(cli, probe):
    cli.plan("### pay\n- run: `touch effects.txt; kill -9 $$`" + probe + READER)
    with cli.terminal("run", "p.md", "--yes") as terminal:
        script = [("Settle pay", "d")] * (not probe) + [("What did pay give?", "r 7"), ("not JSON", '"r 7"')]
        for question, keys in script:
            terminal.expect(question)
            terminal.send(keys + "\n")
        assert terminal.wait() == 0
    assert cli.effects() == ["r 7"]


@pytest.mark.parametrize("probe", ["", PROBE])
def test_a_scripted_approver_can_give_an_output(cli, probe):
    plan = cli.plan("### pay\n- run: `touch effects.txt; kill -9 $$`" + probe + READER)
    with Project(cli.folder, approver=ScriptedApprover({"pay": Decision("done", output="r 7")})) as project:
        assert project.run(cli.folder / "p.md").state == "done", plan
    assert cli.effects() == ["r 7"]


GATED = """
### count: Count the rows
- run: `cat rows`
- effect: read
### drop: Drop the column
- run: `echo "dropped $T" >> effects.txt`
- args: `{"T": "users"}`
- needs: count
- confirm: yes
"""


def notified(cli):
    events = map(json.loads, (cli.folder / "events.jsonl").read_text().splitlines())
    return [event for event in events if event["event"] == "prompt"][-1]


def test_a_gate_is_judged_from_its_notification_which_answers_no_other_call(cli):
    cli.write("foreplan.toml", 'notify = ["sh", "-c", "cat >> events.jsonl"]\n')
    cli.write("rows", "none left")
    cli.plan(GATED)
    assert 'ago: "none left"' in cli("run", "p.md", "--yes", code=3).out
    first = notified(cli)
    assert (first["title"], first["args"], first["concern"]) == ("The plan", {"T": "users"}, "")
    (evidence,) = first["evidence"]
    assert (evidence["step"], evidence["output"]) == ("count", "none left") and "dropped" in first["command"]
    assert evidence["age"] == pytest.approx(first["at"] - evidence["at"], abs=0.01)
    cli("redo", "p", "count")
    cli("resume", "p", code=3)
    assert "changed since you saw them" in cli.follow(first["remedies"][0]["command"], "answer", code=2).err
    assert "--digest" in cli("answer", "p", "drop", "--yes", "--digest", "", code=2).err
    cli.follow(notified(cli)["remedies"][0]["command"], "answer")
    (cli.folder / "rows").unlink()
    cli("resume", "p", code=3)
    assert "fails now" in notified(cli)["concern"] and cli.effects() == []


def test_a_bare_retry_is_not_offered_for_what_only_an_edit_mends(cli):
    cli.plan("### a\n- for_each: `[1, 2]`\n- max_items: 1\n- run: `true`")
    said = cli("run", "p.md", "--yes", code=1).out
    assert "a is over a limit" in said and "foreplan retry" not in said


def test_a_call_that_a_policy_refused_is_not_offered_as_done(cli):
    (cli.folder / "bank.py").write_text("from foreplan import tool\n@tool\ndef pay(sum: int) -> None: ...")
    rule = 'tools = ["bank.py"]\n[[policy]]\ntool = "pay"\nrequire = "args.sum <= {}"\n'
    (cli.folder / "foreplan.toml").write_text(rule.format(10))
    cli.plan('### due\n- value: `20`\n### pay\n- tool: pay\n- args: `{"sum": "{{ steps.due }}"}`')
    said = cli("run", "p.md", "--yes", code=1).out
    assert "pay is refused by a policy" in said and "--done" not in said and "foreplan retry" not in said
    (cli.folder / "foreplan.toml").write_text(rule.format(20))
    cli.follow(said, "resolve")
    assert "p is done" in cli("resume", "p").out
