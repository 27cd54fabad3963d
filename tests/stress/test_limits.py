"""Each stated limit is refused by name, within the memory cap."""

import json

import pytest

HEAD = "# Big\n\n## Steps\n\n"


def nested(depth):
    return "[" * depth + "]" * depth


def test_an_endless_file_is_refused_as_a_plan(cli):
    assert "limit of 32 MiB" in cli("run", "/dev/zero", "--yes", code=2).err


def test_json_nested_too_deep_is_refused_wherever_it_comes_in(cli):
    deep = nested(50_000)
    cli.write("deep.md", HEAD + f'### a\n- args: `{{"x": {deep}}}`\n')
    cli.write("rows.jsonl", f'{{"x": {deep}}}\n')
    cli.plan("p.json", {"id": "a", "run": "true"}, inputs=[{"name": "x", "type": "json"}])
    for words in (["deep.md"], ["p.json", "--input", f"x={deep}"], ["p.json", "--inputs", "rows.jsonl"]):
        assert "more than 100 deep" in cli("run", *words, "--yes", code=2).err


def test_an_output_may_nest_to_the_limit_and_no_further(cli):
    cli.write("deep", nested(101))
    cli.plan("p.json", {"id": "a", "run": "cat deep", "effect": "read"})
    assert "more than 100 deep" in cli("run", "p.json", "--yes", code=1).out
    assert "more than 100 deep" in cli("resolve", "p", "a", "--done", "--output", nested(101), code=2).err
    cli("resolve", "p", "a", "--done", "--output", nested(100))
    assert cli("resume", "p", "--json").json["steps"][0]["output"] == json.loads(nested(100))


def test_a_planner_that_always_delegates_is_stopped_five_deep(cli):
    cli.write(
        "foreplan.toml",
        'auto_approve = "all"\n[roles]\nplanner = "mine"\n[agents.mine]\ncommand = ["cat", "p.json"]\n',
    )
    cli.plan("p.json", {"id": "a", "role": "planner", "effort": "1m"})
    steps = cli("run", "p.json", "--yes", "--json", code=1).json["steps"]
    assert steps[-1]["id"] == "a/a/a/a/a"
    assert "at most 5 deep" in steps[-1]["reason"]


@pytest.mark.parametrize(
    "step",
    [
        {"run": "yes", "effect": "read"},
        {"run": "yes | head -c 70000000"},  # it is left to finish, so it must come to an end
        {"run": "true", "check": ["cat /dev/zero"]},
        {"role": "executor"},
        {"tool": "big"},
    ],
    ids=["command", "once command", "check", "agent", "tool"],
)
def test_too_much_output_fails_its_step_and_does_not_fill_the_disk(cli, step):
    cli.write(
        "foreplan.toml", 'tools = ["big.py"]\n[roles]\nexecutor = "mine"\n[agents.mine]\ncommand = ["yes"]\n'
    )
    cli.write("big.py", "from foreplan import tool\n\n@tool\ndef big() -> str:\n    return 'x' * 2**26\n")
    cli.plan("p.json", {"id": "a", "retries": 0} | step)
    assert "limit of 64 MiB" in cli("run", "p.json", "--yes", code=1).out
    assert sum(file.stat().st_size for file in (cli.folder / ".foreplan").rglob("*")) < 20 * 2**20


@pytest.mark.parametrize(
    ("line", "count", "limit"), [("### a\n", 1_900_000, "100,000"), ("\n", 32_000_000, "2,000,000 lines")]
)
def test_too_many_steps_or_lines_are_refused_before_they_fill_the_memory(cli, line, count, limit):
    (cli.folder / "p.md").write_text(HEAD + line * count)
    assert f"limit of {limit}" in cli("run", "p.md", "--yes", code=2).err


def test_one_long_line_does_not_swell_the_log(cli):
    cli.plan("p.json", {"id": "a", "run": "head -c 40000000 /dev/zero >&2"})
    cli("run", "p.json", "--yes")
    assert 0 < sum(file.stat().st_size for file in (cli.folder / ".foreplan/logs").rglob("*")) < 17 * 2**20


def test_a_name_that_is_not_utf8_is_refused(cli):
    cli("run", cli.plan("a.json", {"id": "a", "value": "1"}), "--yes")
    assert "is not UTF-8" in cli("status", "caf\udce9", code=2).err
