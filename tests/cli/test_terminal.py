"""Runs on a terminal: the live view, prompts and keys."""

import termios

import pytest
from support.cli import until

GATE = '### send: Send it\n- tool: offer\n- args: `{"who": "Ada"}`\n- confirm: yes\n'


def test_other_lanes_go_on_while_a_prompt_is_open(cli):
    cli.plan(GATE + "\n### a: Take a while\n- tool: slow\n- uses: desk\n\n### b\n- tool: noisy\n- uses: desk")
    with cli.terminal("run", "p.md") as terminal:
        terminal.expect("Approve?")
        terminal.send("\n")  # Enter alone approves nothing
        terminal.expect("[l]ater: \n")
        assert not (cli.folder / "began").exists()
        terminal.send("yx\x7f\x1b[A\n")
        terminal.expect('who: "Ada"')
        terminal.expect('the resource "desk" is in use')
        terminal.expect("0 of 3 steps · 1 running")
        assert "Go on with" not in cli("approve", "p.md").out
        cli.write("release", "")
        terminal.expect("2 of 3 steps")
        terminal.expect('who: "Ada"')  # again, beside the question, since other lines have come between
        assert cli.effects() == ["slow"]
        terminal.send("y\n")
        assert terminal.wait() == 0
        assert termios.tcgetattr(terminal.fd)[3] & termios.ECHO
    assert cli.effects() == ["slow", "offered Ada"]


def test_a_prompt_answered_elsewhere_goes_and_takes_its_keys_with_it(cli):
    cli.plan(GATE + "\n" + GATE.replace("send", "next").replace("Ada", "Bo"))
    with cli.terminal("run", "p.md", "--yes") as terminal:
        terminal.expect("Go ahead with send?")
        terminal.send("y")
        terminal.expect("[l]ater: y")
        cli("answer", "p", "send", "--yes", "--by", "manager")
        terminal.expect("Go ahead with next?")
        terminal.send("\n")
        terminal.expect("[l]ater: \n")
        terminal.send("l\n")
        assert terminal.wait() == 3
    assert "manager answered yes" in terminal.text and cli.effects() == ["offered Ada"]


def test_a_plan_approved_elsewhere_starts_at_once(cli):
    cli.plan("### a\n- tool: noisy")
    with cli.terminal("run", "p.md") as terminal:
        terminal.expect("Approve?")
        cli("approve", "p.md")
        assert terminal.wait() == 0


@pytest.mark.parametrize("term", ["xterm", "dumb"])
def test_questions_asks_and_doubt_are_settled_in_place(cli, term):
    steps = "### a\n- ask: Fine?\n\n### b\n- tool: lost\n- needs: a"
    cli.plan(
        steps, head='- output: `["{{ answers.day }}", "{{ steps.a }}"]`\n\n## Questions\n- day: Which day?'
    )
    with cli.terminal("run", "p.md", "--yes", TERM=term) as terminal:
        for question, keys in (("Answer day", "Sábado"), ("Answer a", "no"), ("Settle b", "d")):
            terminal.expect(question)
            terminal.send(keys + "\n")
        assert terminal.wait() == 0
    assert '["Sábado", false]' in terminal.text and cli.effects() == ["lost"]


def test_a_second_ctrl_c_cuts_a_call_off_and_leaves_it_in_doubt(cli):
    cli.plan("### a\n- tool: slow\n\n" + GATE)
    with cli.terminal("run", "p.md", "--yes") as terminal:
        terminal.expect("Go ahead with send?")
        until((cli.folder / "began").exists)
        terminal.send("\x03")
        terminal.expect("Waiting for a")
        terminal.send("\x03")
        assert terminal.wait() == 130
        assert termios.tcgetattr(terminal.fd)[3] & termios.ECHO
    assert "foreplan resolve p a --done" in terminal.text and cli.effects() == []


def test_a_batch_asks_once_and_counts_its_runs(cli):
    cli.plan("### a\n- tool: slow", head="## Inputs\n- n: A number.")
    cli.write("rows.csv", "n\n1\n2\n3\n4\n5\n")
    with cli.terminal("run", "p.md", "--inputs", "rows.csv") as terminal:
        terminal.expect("Approve?")
        terminal.send("y\n")
        terminal.expect("0 of 5 runs · 4 running")
        cli.write("release", "")
        assert terminal.wait() == 0
    assert terminal.text.count("awaits approval") == 1 and "5 rows: 5 run now" in terminal.text


def test_a_long_run_fills_no_more_than_the_screen(cli):
    steps = "".join(f"### s{number}\n- tool: slow\n- uses: desk\n\n" for number in range(300))
    cli.plan(steps)
    with cli.terminal("run", "p.md", "--yes") as terminal:
        terminal.expect("… and 286 more")
        cli.write("release", "")
        assert terminal.wait() == 0
    assert "300 done" in terminal.text and "✓ s1" not in terminal.text


def test_an_answer_that_does_not_fit_is_asked_for_again(cli):
    cli.plan('### n\n- ask: How many?\n- returns: `{"type": "integer"}`\n- expect: output == 3')
    with cli.terminal("run", "p.md", "--yes") as terminal:
        terminal.expect("Answer n")
        terminal.send("few\n")
        terminal.expect("does not fit")
        terminal.expect("for later):")
        terminal.send("3\n")
        assert terminal.wait() == 0


def test_the_short_arguments_of_a_long_call_stand_beside_its_question(cli):
    cli.plan(f'### a\n- run: true\n- args: `{{"AMOUNT": 900, "TEXT": "{"word " * 900}"}}`\n- confirm: yes')
    with cli.terminal("run", "p.md", "--yes") as terminal:
        terminal.expect("Go ahead with a?")
        assert "AMOUNT: 900" in terminal.text.rpartition("word")[2]
        terminal.send("l\n")
        assert terminal.wait() == 3
