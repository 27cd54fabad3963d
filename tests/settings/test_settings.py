import json
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from foreplan import settings
from foreplan.core.config import Config
from foreplan.errors import ForeplanError
from foreplan.settings.secrets import secrets_of

SAMPLE = """\
lanes = 2
tools = "hr.py"

[workspace]
copy = ".env"
setup = '''
[[policy]]
'''
check = [
  "npm test",
]

[budget]
replans = 1

[[policy]]
tool = "offer"
after = "screen"

[[policy]]  # second
tool = "reject"
"""


def load(folder, text, **overrides):
    (folder / "foreplan.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return settings.load(folder, overrides).config


def refusal(folder, text, **overrides):
    with pytest.raises(ForeplanError) as caught:
        load(folder, text, **overrides)
    return str(caught.value)


def git(folder, *words):
    subprocess.run(["git", "-c", "user.name=t", "-c", "user.email=t@t", *words], cwd=folder, check=True)


def test_a_bare_folder_is_a_project_and_stays_bare(tmp_path, monkeypatch):
    assert settings.load(tmp_path, {}) == settings.Settings(tmp_path, tmp_path / ".foreplan", Config(), False)
    monkeypatch.setenv("FOREPLAN_STATE", str(tmp_path / "elsewhere"))
    assert settings.load(tmp_path, {}).state == tmp_path / "elsewhere"
    assert not list(tmp_path.iterdir())


def test_the_project_is_the_files_folder_else_the_git_root(tmp_path):
    repo, deep = tmp_path / "repo", tmp_path / "repo" / "app" / "src"
    deep.mkdir(parents=True)
    (tmp_path / "foreplan.toml").write_text("lanes = 9")
    git(repo, "init", "-q")
    assert settings.load(deep, {}) == settings.Settings(repo, repo / ".git" / "foreplan", Config(), True)
    (deep.parent / "foreplan.toml").touch()
    assert settings.load(deep, {}).root == deep.parent

    git(repo, "commit", "-q", "--allow-empty", "-m", "first")
    git(repo, "worktree", "add", "-q", "--detach", str(tmp_path / "linked é"))
    assert settings.load(tmp_path / "linked é", {}).state == repo / ".git" / "foreplan"


def test_lone_strings_and_the_lines_of_rules(tmp_path):
    config = load(tmp_path, SAMPLE)
    assert (config.tools, config.workspace.copy_, config.policy[0].after) == (
        ("hr.py",),
        (".env",),
        ("screen",),
    )
    assert [rule.place for rule in config.policy] == ["foreplan.toml:16", "foreplan.toml:20"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    assert load(tmp_path, SAMPLE.replace("\n", "\r\n").encode(encoding)) == load(tmp_path, SAMPLE)


def test_an_invisible_character_is_named(tmp_path):
    assert "U+00A0" in refusal(tmp_path, "lanes\xa0= 2")


def test_keywords_override_single_keys(tmp_path):
    config = load(
        tmp_path, SAMPLE, lanes=None, budget={"usd": 5}, tools=[Path("x.py")], policy=[{"tool": "a"}]
    )
    assert (config.lanes, config.budget.usd, config.budget.replans, config.tools) == (2, 5, 1, ("x.py",))
    assert [rule.place for rule in config.policy] == ["policy[0]"]
    assert refusal(tmp_path, SAMPLE, lanes=0).startswith('error: "lanes" cannot be 0')


def test_every_problem_is_reported_at_once_and_only_once(tmp_path):
    text = """\
lane = 2
auto_approve = "smal"
auto_approve_effort = "soon"
allow = ["tools:*"]
[roles]
planer = "codex"
[agents.mine]
command = "python agent.py"
[mcp.git]
comand = ["x"]
[workspace]
cpy = []
lanes = 2
[[policy]]
after = ["a"]
[[policy]]
tool = "b"
require = "args.salary <"
max_call = 1
[[policy]]
tool = "c"
require = "salary < 1"
"""
    found = re.findall(r"foreplan.toml:(\d+): error: (.*(?:\n  .*)*)", refusal(tmp_path, text))
    expected = {
        1: 'Did you mean "lanes"?',
        2: 'Did you mean "small"?',
        3: "not a duration",
        4: 'Did you mean "tool:*"?',
        6: 'Did you mean "planner"?',
        8: '["python", "agent.py"]',
        10: 'Did you mean "command"?',
        12: 'Did you mean "copy"?',
        13: "above the first [table]",
        14: '"policy.tool" is missing',
        18: "not a condition",
        19: 'Did you mean "max_calls"?',
        22: "args.NAME",
    }
    assert [int(line) for line, _ in found] == list(expected)
    for line, message in found:
        assert expected[int(line)] in message


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\nplans_dir = plans", ":2: error: this is not valid TOML"),
        ("\ntools = [\n", ":2: error: this is not valid TOML"),
        (b"\n# caf\x81", ": error: this is not UTF-8"),
        ("budget = 20", ':1: error: "budget" must be a table'),
        ("[budget]\ntime = []", ':2: error: "budget.time" cannot be []'),
        ("[mcp.a]\n", ':1: error: MCP server "a" needs either'),
        ("[agents.a]\n", ':1: error: in "agents.a", an agent needs'),
        ("policy = [1]", ':1: error: "policy" must be a table'),
    ],
)
def test_faults_name_their_line(tmp_path, text, message):
    assert refusal(tmp_path, text).startswith(f"foreplan.toml{message}")


NAMES = st.sampled_from([*Config.model_fields, "copy", "copy_", "tool", "command", "time", "effects", "x"])
VALUES = st.recursive(
    st.sampled_from([0, -1, 1.5, True, "", "a b", "planner"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=8,
)


@given(st.dictionaries(NAMES, VALUES, max_size=4))
def test_any_shape_loads_or_is_refused_in_words(tmp_path, overrides):
    with suppress(ForeplanError):
        config = settings.load(tmp_path, overrides).config
        assert config.model_fields_set == set(overrides)


def test_status_need_not_load_cel(tmp_path):
    (tmp_path / "foreplan.toml").write_text('[[policy]]\ntool = "a"\nrequire = "args.n < 1"')
    script = "import sys, foreplan.settings as s; s.load('.', {}, conditions=False); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).split()
    assert not {"lark", "jsonschema", "pydantic_ai", "mcp", "psutil"} & set(loaded)


def test_secrets_are_redacted_in_every_form(monkeypatch):
    config = Config(
        secrets=("TOKEN", "PEM", "UNSET"), agents={"a": {"model": "openai:m", "api_key_env": "K"}}
    )
    assert not secrets_of(config)
    token = 'pä"ss\\word'
    given = {
        "TOKEN": token,
        "PEM": "first-line\nsecond-line\n",
        "K": "own-key-1",
        "OPENAI_API_KEY": "sk-12345",
    }
    for name, value in {**given, "LOCAL_API_KEY": "none"}.items():
        monkeypatch.setenv(name, value)
    redact = secrets_of(config).redact
    assert redact(f"{token} second-line own-key-1 sk-12345 none") == "[redacted] " * 4 + "none"
    for form in (True, False):
        assert json.loads(redact(json.dumps([token], ensure_ascii=form))) == ["[redacted]"]


def test_a_secret_written_in_place_of_its_name_is_not_echoed(tmp_path):
    message = refusal(tmp_path, 'secrets = ["sk-live-123"]')
    assert "names of environment variables" in message and "sk-live" not in message


def test_the_manuals_examples_load_and_it_names_every_key(tmp_path):
    docs = Path(__file__).parents[2] / "docs"
    manual = (docs / "configuration.md").read_text()
    pages = "".join(page.read_text() for page in docs.glob("*.md"))
    examples = re.findall(r"```toml\n(.*?)```", pages, re.S)
    assert examples and all(load(tmp_path, example) != Config() for example in examples)
    schema = Config.model_json_schema()
    keys = {key for table in (schema, *schema["$defs"].values()) for key in table["properties"]}
    assert {key for key in keys if not re.search(rf"`\[*{key}\b", manual)} == {"place"}


@pytest.mark.parametrize("require", ["after.screen.clear", "after.git.status.clean"])
def test_a_policy_may_read_only_the_outputs_that_it_waits_for(tmp_path, require):
    rule = '[[policy]]\ntool = "a"\nafter = ["git.status"]\nrequire = "{}"'
    with pytest.raises(ForeplanError, match=r'foreplan.toml:4: .*not in its "after"'):
        load(tmp_path, rule.format(require))
    assert load(tmp_path, rule.format("after['git.status'].clean")).policy
