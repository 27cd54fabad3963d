import os
import re
import subprocess

import pytest
from support.cli import Cli
from support.coding_agents import NAMES, coding_agent
from support.repos import make_repo, write

from foreplan import settings
from foreplan.cli.commands.init import init
from foreplan.core.config import Config


def test_it_writes_what_it_finds_at_the_project_s_root(tmp_path):
    package = {"package.json": '{"scripts": {"test": "node --test"}}', "package-lock.json": "{}"}
    root = make_repo(tmp_path / "app", package | {".gitignore": ".env", ".env": "", "src/a.js": ""})
    write(tmp_path, {"bin/codex": "#!/bin/sh\n"})
    (tmp_path / "bin/codex").chmod(0o755)
    said = Cli(root / "src")("init", PATH=f"{tmp_path / 'bin'}:{os.environ['PATH']}", FOREPLAN_MODEL="").out
    assert all(word in said for word in ("npm test", "npm ci", ".env", "codex", "Next: foreplan do"))
    assert settings.load(root, {}).config.model_dump(exclude_defaults=True) == {
        "workspace": {"setup": "npm ci", "copy": (".env",), "check": ("npm test",)},
    }
    assert not (root / ".claude").exists()
    assert '# planner = "codex"' in (root / "foreplan.toml").read_text()  # if set, it would outrank --model


def test_it_names_the_model_that_a_provider_s_key_selects(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FOREPLAN_MODEL")
    monkeypatch.setenv("OPENAI_API_KEY", "a-key-that-is-never-sent")
    init()
    assert "from OPENAI_API_KEY" in capsys.readouterr().out


def test_with_nothing_found_it_sets_nothing_and_its_examples_are_valid(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    init()
    said, file = capsys.readouterr().out, tmp_path / "foreplan.toml"
    assert said.count("none found") == 3 and "not a git repository" in said and "git init" in said
    assert settings.load(tmp_path, {}).config == Config()
    file.write_text(re.sub(r"(?m)^# (?=\w+ = )", "", file.read_text()))
    assert settings.load(tmp_path, {}).config.workspace.check == ("make test",)


def test_it_overwrites_neither_the_settings_nor_an_edited_skill(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    theirs = {"foreplan.toml": "lanes = 2\n", ".claude/skills/foreplan/SKILL.md": "Ours.\n"}
    write(tmp_path, theirs)
    init(skill=True)
    assert {name: (tmp_path / name).read_text() for name in theirs} == theirs
    assert sorted(os.listdir(".agents/skills/foreplan")) == ["SKILL.md", "plan.schema.json"]
    assert capsys.readouterr().out.count("Kept") == 2


@pytest.mark.parametrize("name", NAMES)
def test_each_coding_agent_finds_the_skill(tmp_path, monkeypatch, name):
    words = {"claude": ["-p"], "codex": ["exec"], "opencode": ["run", "--standalone", "--title", "T"]}[name]
    monkeypatch.chdir(make_repo(tmp_path))
    monkeypatch.setenv("PWD", str(tmp_path))
    with coding_agent(name, monkeypatch, lambda request: "Done.") as agent:
        for switch in ("OPENCODE_DISABLE_EXTERNAL_SKILLS", "OPENCODE_DISABLE_CLAUDE_CODE"):
            monkeypatch.delenv(switch, raising=False)  # unset, as users have them
        init(skill=True)
        subprocess.run([name, *words, "Hello"], stdin=subprocess.DEVNULL, check=True, timeout=120)
    sent = str([request.body for request in agent.server.requests])
    # Codex lists the skills by their files alone to a model that it does not know.
    assert ("foreplan/SKILL.md" if name == "codex" else "Write, check and run Foreplan plans") in sent


def test_its_json_says_which_skill_was_kept(tmp_path):
    write(tmp_path, {".claude/skills/foreplan/SKILL.md": "Ours.\n"})
    assert Cli(tmp_path)("init", "--skill", "--json").json["skills"] == [
        {"folder": ".claude/skills/foreplan", "written": False},
        {"folder": ".agents/skills/foreplan", "written": True},
    ]


def test_init_and_import_print_json(tmp_path):
    cli = Cli(tmp_path)
    assert [cli("init", "--json").json["written"] for _ in range(2)] == [True, False]
    cli.write("tasks.md", "# Tasks\n\n- [ ] T001 Add a.py\n- [ ] T002 Add b.py\n")
    imported = cli("import", "tasks.md", "--json").json
    assert cli("check", imported["path"], "--json").json["digest"] == imported["digest"]
    assert len(imported["plan"]["steps"]) == 2
