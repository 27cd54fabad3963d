import asyncio
import os
import shutil
import socket
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from support.repos import Bench, fingerprint, git, write

from foreplan import Project, processes
from foreplan.core.config import Config
from foreplan.core.protocols import Place
from foreplan.errors import ForeplanError
from foreplan.settings import journal
from foreplan.workspace import logins, sandbox


@pytest.fixture
def bubblewrap(clean_environment):
    try:
        sandbox.require()
    except ForeplanError as error:
        (pytest.fail if os.environ.get("FOREPLAN_TEST_ALL") else pytest.skip)(str(error))


def test_agents_setup_and_checks_are_confined_to_their_lane(repo, tmp_path, bubblewrap):
    write(repo, {".git/foreplan/journal": "events", "private.txt": "secret"})
    denied = [
        f"touch {repo}/a.txt",
        f"cat {repo}/private.txt",
        f"cat {repo}/.git/foreplan/journal",
        f"touch {repo}/.git/foreplan/journal",
        f"touch {tmp_path}/elsewhere",
        "touch $HOME/.profile",
        f"git --git-dir={repo}/.git update-ref refs/heads/other HEAD",
        "ls ../../../*.lock",
    ]
    confined = " && ".join(f"! {command}" for command in denied) + " && touch $TMPDIR/x && git status -s"
    before, bench = fingerprint(repo), Bench(repo, sandbox=True, setup=confined.replace("a.txt", "c"))
    outcome = bench.step(f"{confined} && echo x > a.txt", writes=["a.txt"], check=[confined])
    assert outcome.result == "ok", outcome.reason
    assert bench.read("a.txt") == "x" and fingerprint(repo) == before


def test_a_check_that_the_sandbox_stops_says_so(repo, bubblewrap):
    outcome = Bench(repo, sandbox=True).step("echo x > a.txt", writes=["a.txt"], check=["touch ~/built"])
    assert "Read-only file system" in outcome.reason and "sandbox_write" in outcome.reason


def test_programs_on_path_inside_the_checkout_still_run(repo, monkeypatch, bubblewrap):
    write(repo, {"out/bin/tool": "#!/bin/sh\necho works\n"})
    (repo / "out/bin/tool").chmod(0o755)
    monkeypatch.setenv("PATH", f"{repo}/out/bin:{os.environ['PATH']}")
    bench = Bench(repo, sandbox=True)
    assert bench.act(bench.attempt("tool")).output == "works"


def test_in_place_a_command_has_the_folder_but_not_the_journal_and_a_reader_has_neither(tmp_path, bubblewrap):
    write(tmp_path, {".foreplan/journal": "events"})
    bench = Bench(tmp_path, branch=False, sandbox=True)
    assert bench.step(run="touch made && ! cat .foreplan/journal", produces=["made"]).result == "ok"
    assert bench.step("! rm made", role="researcher").result == "ok"


def test_without_bubblewrap_nothing_runs(repo, tmp_path, monkeypatch):
    code = Bench(repo).code
    (tmp_path / "bin").mkdir()
    for name in ("git", "sh", "touch"):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    with pytest.raises(ForeplanError, match="not installed"):
        Bench(repo, sandbox=True)
    for branch in (code, False):
        assert Bench(repo, branch=branch, sandbox=True).step(run=f"touch {tmp_path}/ran").result == "refused"
    assert not (tmp_path / "ran").exists()


def test_a_sandbox_that_fails_to_start_is_not_a_probes_no(tmp_path, bubblewrap):
    bench = Bench(tmp_path, branch=False)
    probe = replace(bench.attempt(run="true", probe="true"), phase="probe")
    broken = (sandbox.require(), "--ro-bind", str(tmp_path / "gone"), "/", "--")
    assert bench.act(replace(probe, place=replace(probe.place, wrapper=broken))).result == "unknown"


@pytest.mark.parametrize(
    ("program", "path"), [("codex", ".codex/hooks.json"), ("claude", ".claude/skills/mine/SKILL.md")]
)
def test_an_agent_cannot_change_what_the_users_own_sessions_load(
    repo, monkeypatch, bubblewrap, program, path
):
    write(home := Path.home(), {path: "mine", f"bin/{program}": ""})
    (home / "bin" / program).chmod(0o755)
    monkeypatch.setenv("PATH", f"{home}/bin:{os.environ['PATH']}")
    script = f"echo changed > ~/{path}; touch ~/.{program}/session a.txt; echo x > a.txt"
    assert Bench(repo, sandbox=True).step(script, writes=["a.txt"]).result == "ok"
    assert (home / path).read_text() == "mine" and (home / f".{program}/session").exists()


@pytest.fixture
def inside(repo, bubblewrap):
    """Runs a script in a lane, confined as the agent that `program` starts would be by default."""

    def run(script, program=(), model="", **settings):
        bench = Bench(repo, branch=False, **settings)

        async def work():
            lending = bench.workspace.lane(
                "work", bench.workspace.head(), Place(folder=repo), bench.trace, agent=True
            )
            async with lending as (_, place):
                return await processes.run(["sh", "-c", script], place.confine(place, program, model))

        return asyncio.run(work())

    return run


def test_it_gets_no_token_and_cannot_reach_the_ssh_agent(inside, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)  # a socket's path must be short
    reach = f"cd {tmp_path} && python -c \"import socket; socket.socket(socket.AF_UNIX).connect('agent')\""
    names = ("GH_TOKEN", "GITHUB_TOKEN", "GITEA_TOKEN", "FORGEJO_TOKEN", "AWS_SECRET_ACCESS_KEY")
    for name in names:
        monkeypatch.setenv(name, "planted")
    with socket.socket(socket.AF_UNIX) as agent:
        agent.bind("agent")
        agent.listen()
        assert inside(reach).code == 0
        monkeypatch.setenv("SSH_AUTH_SOCK", str(tmp_path / "agent"))
        assert "Error" in inside(reach).stderr
    seen = inside("env; cat /proc/[0-9]*/environ").stdout
    assert "PATH=" in seen and "planted" not in seen and "SSH_AUTH_SOCK" not in seen
    assert inside("echo $GH_TOKEN$GITEA_TOKEN", sandbox_env=["GH_TOKEN"]).stdout == "planted\n"


def test_it_gets_no_address_of_the_journal(repo, monkeypatch):
    monkeypatch.setenv("FOREPLAN_JOURNAL", "postgresql://u:${DB_KEY}@${DB_HOST}/db")
    assert set(journal.variables(Config())) == {"FOREPLAN_JOURNAL", "DB_KEY", "DB_HOST", "PGPASSWORD"}
    monkeypatch.delenv("FOREPLAN_JOURNAL")
    workspace = Project(repo)._components.workspace
    monkeypatch.setenv("FOREPLAN_JOURNAL", "planted")
    with workspace.in_place(Place(folder=repo, agent_work=True), checks=["env"]) as place:
        seen = asyncio.run(processes.run("env", place)).stdout
    assert "PATH=" in seen and "planted" not in seen


@pytest.mark.parametrize("url", ["postgresql:///db?host={}&port=7", "postgresql://u@{}:7/db"])
def test_it_cannot_reach_the_socket_of_the_journal(repo, monkeypatch, url):
    def reach(**config):
        script = f"import socket; socket.socket(socket.AF_UNIX).connect('{folder}/.s.PGSQL.7')"
        workspace, check = Project(repo, **config)._components.workspace, f'python -c "{script}"'
        with workspace.in_place(Place(folder=repo, agent_work=True), checks=[check]) as place:
            return asyncio.run(processes.run(check, place)).code == 0

    with TemporaryDirectory(dir="/tmp") as folder, socket.socket(socket.AF_UNIX) as server:
        server.bind(f"{folder}/.s.PGSQL.7")
        server.listen()
        journal = url.format(folder.replace("/", "%2F"))
        assert reach() and not reach(journal=journal)
        assert reach(journal=journal, workspace={"sandbox_write": [f"{folder}/.s.PGSQL.7"]})


def test_a_withheld_variable_opens_no_folder_in_tmp(inside, monkeypatch):
    with TemporaryDirectory(dir="/tmp") as folder:
        write(Path(folder), {"askpass": "planted"})
        monkeypatch.setenv("GIT_ASKPASS", f"{folder}/askpass")
        assert inside(f"cat {folder}/askpass").code
        assert inside(f"cat {folder}/askpass", sandbox_env=["GIT_ASKPASS"]).stdout == "planted"


def test_logins_in_gits_settings_are_taken_out(inside, repo):
    git(repo, "remote", "add", "origin", "https://me:planted@forge.example/shop.git")
    git(repo, "config", "http.https://forge.example/.extraheader", "AUTHORIZATION: basic planted")
    write(Path.home(), {".gitconfig": '[url "https://planted@forge.example/"]\n\tinsteadOf = forge:\n'})
    seen = inside(f"git config --list; cat {repo}/.git/config").stdout
    assert "remote.origin.url=https://forge.example/shop.git" in seen and "planted" not in seen


def test_so_are_those_in_included_settings_and_in_a_submodules(inside, repo):
    write(Path.home(), {".gitconfig": '[include]\n\tpath = "~/.gitconfig.local" # mine\n'})
    write(Path.home(), {".gitconfig.local": "[github]\n\tuser = me\n\ttoken = planted\n"})
    remote = '[remote "origin"]\n\turl = https://me:planted@forge.example/lib.git\n'
    write(repo, {".git/modules/vendor/lib/config": remote, ".git/modules/vendor/lib/HEAD": ""})
    seen = inside(f"git config --list; cat {repo}/.git/modules/vendor/lib/config").stdout
    assert "github.user=me" in seen and "https://forge.example/lib.git" in seen and "planted" not in seen


def test_settings_in_the_hidden_checkout_stay_hidden(inside, repo):
    write(repo, {"shared.gitconfig": "[github]\n\tuser = me\n\ttoken = planted\n"})
    git(repo, "config", "include.path", "../shared.gitconfig")
    assert inside(f"cat {repo}/shared.gitconfig; echo ran").stdout == "ran\n"


def test_a_link_is_hidden_or_bound_where_it_leads(inside, tmp_path):
    write(tmp_path, {"dotfiles/ssh/key": "planted", "dotfiles/codex/auth.json": "old"})
    for name in ("ssh", "codex"):
        (Path.home() / f".{name}").symlink_to(tmp_path / "dotfiles" / name)
    (Path.home() / ".aws").symlink_to(tmp_path / "gone")
    done = inside(f"cat ~/.ssh/key {tmp_path}/dotfiles/ssh/key; echo new > ~/.codex/auth.json", ["codex"])
    assert (done.code, done.stdout) == (0, "")
    assert (tmp_path / "dotfiles/codex/auth.json").read_text() == "new\n"


def test_an_agent_refreshes_its_own_login_and_sees_no_other(inside):
    write(Path.home(), {".claude/.credentials.json": "old", ".codex/auth.json": "planted"})
    refresh = "cd ~/.claude && echo new > draft && mv draft .credentials.json"
    adapter = ["npx", "-y", "@agentclientprotocol/claude-agent-acp@1"]
    done = inside(f"{refresh}; cat ~/.codex/auth.json; echo hook > settings.json; touch hooks/x", adapter)
    assert done.stdout == "" and done.stderr.count("Read-only file system") == 2
    assert (Path.home() / ".claude/.credentials.json").read_text() == "new\n"
    assert inside("cat ~/.claude/.credentials.json").code


@pytest.mark.parametrize(
    ("command", "agent"),
    [
        (["my-agent", "--model", "claude-sonnet-5"], None),
        (["python3", "/opt/agent.py", "--provider", "gemini"], None),
        (["uvx", "some-agent", "acp", "--model=gpt-6-codex"], None),
        (["env", "MODEL=claude-sonnet-5", "goose", "acp"], "goose"),
        (["npx", "-y", "@google/gemini-cli", "--acp"], "gemini"),
        (["node", "/opt/node_modules/@github/copilot/index.js"], "copilot"),
        (["op", "run", "--", "qwen", "--acp"], "qwen"),
        (["sh", "-c", "exec codex-acp"], "codex"),
    ],
)
def test_only_the_program_that_is_started_earns_an_agents_login(command, agent):
    assert logins.agent_in(command) == agent


def test_an_agents_login_in_a_variable_or_a_backup_is_its_alone(inside, monkeypatch):
    write(Path.home(), {".claude.json.backup": "backup "})
    monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", "claude")
    monkeypatch.setenv("COPILOT_GITHUB_TOKEN", "copilot")
    look = 'cat ~/.claude.json.backup; printf %s "$CLAUDE_CODE_OAUTH_TOKEN$COPILOT_GITHUB_TOKEN"'
    assert [inside(look, it).stdout for it in (["claude"], ["copilot"], [])] == [
        "backup claude",
        "copilot",
        "",
    ]


def test_an_agent_cannot_change_the_scripts_or_the_installation_in_its_folder(inside):
    kept = ["statusline.sh", "notify", "local/claude", "scripts/a", "STYLE.md"]
    write(folder := Path.home() / ".claude", dict.fromkeys([*kept, "history.jsonl"], "mine"))
    (folder / "notify").chmod(0o755)
    inside(f"cd ~/.claude; printf changed | tee history.jsonl {' '.join(kept)}", ["claude"])
    assert {(folder / it).read_text() for it in kept} == {"mine"}
    assert (folder / "history.jsonl").read_text() == "changed"


def test_a_link_in_an_agents_folder_opens_nothing(inside, repo):
    write(home := Path.home(), {".ssh/key": "planted", ".claude/a": ""})
    write(repo, {".env": "planted"})
    (home / ".claude/CLAUDE.md").symlink_to(home / ".ssh/key")
    (home / ".claude/notes.md").symlink_to(repo / ".env")
    assert inside("cat ~/.claude/*.md; echo ran", ["claude"]).stdout == "ran\n"


def test_tools_that_keep_environments_in_the_home_folder_get_a_place_and_the_users_pythons(inside):
    write(Path.home(), {".local/share/uv/python/cpython-3.12/bin/python": "the user's"})
    names = "$UV_TOOL_DIR $UV_PYTHON_INSTALL_DIR $PIPX_HOME $WORKON_HOME $HATCH_DATA_DIR $PDM_LOG_DIR"
    python = "$UV_PYTHON_INSTALL_DIR/cpython-3.12/bin/python"
    done = inside(f"set -eu; for it in {names}; do mkdir -p $it/new; done; cat {python}; ! touch {python}")
    assert (done.code, done.stdout) == (0, "the user's")


def test_a_cloud_login_is_an_agents_own_if_its_model_is_there(inside, monkeypatch):
    write(Path.home(), {".aws/credentials": "key"})
    look = "cat ~/.aws/credentials"
    assert inside(look, ["opencode"], "amazon-bedrock/some-model").stdout == "key"
    monkeypatch.setenv("CLAUDE_CODE_USE_BEDROCK", "1")
    assert [inside(look, program).stdout for program in (["claude"], ["codex"], [])] == ["key", "", ""]


def test_package_caches_are_foreplans_and_last(inside, monkeypatch):
    write(home := Path.home(), {".npm/mine": "", ".cache/pip/mine": "", ".cargo/config.toml": "mirror"})
    monkeypatch.setenv("PIP_CACHE_DIR", str(home / ".cache/pip"))
    fill = 'for it in "$PIP_CACHE_DIR" "$npm_config_cache"; do mkdir -p "$it" && echo x > "$it/new"; done'
    assert inside(f"{fill} && ! touch ~/.npm/new && ! touch ~/.cache/pip/new").code == 0
    assert inside('cat "$PIP_CACHE_DIR/new" "$CARGO_HOME/config.toml"').stdout == "x\nmirror"
    assert {path.parents[2] for path in home.rglob("new")} == {home / ".cache/foreplan/packages"}


def test_it_has_loopback_and_a_tmp_of_its_own_and_its_script_stays_readable(inside):
    with socket.create_server(("127.0.0.1", 0)) as server, TemporaryDirectory(dir="/tmp") as folder:
        write(Path(folder), {"agent.sh": "echo works"})
        reach = f'python -c "import socket; socket.create_connection({server.getsockname()})"'
        script = f"{reach} && touch {folder}.new && sh {folder}/agent.sh"
        assert inside(script, ["sh", f"{folder}/agent.sh"]).stdout == "works\n"
        assert not os.path.exists(f"{folder}.new")


def test_the_configuration_opens_further_paths(inside, repo):
    write(
        Path.home(), {".aws/config": "aws ", ".ssh/known_hosts": "hosts ", ".ssh/key": "planted", "out/a": ""}
    )
    write(repo, {"data/big.csv": "rows"})
    opened = {"sandbox_read": ["~/.aws", "~/.ssh/known_hosts", "data"], "sandbox_write": ["~/out"]}
    done = inside(f"cat ~/.aws/config ~/.ssh/* {repo}/data/*; touch ~/out/b ~/.aws/b", **opened)
    assert done.stdout == "aws hosts rows"
    assert (Path.home() / "out/b").exists() and not (Path.home() / ".aws/b").exists()


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ('sandbox = "strict"', 'the choices are "auto", true and false'),
        ('sandbox_read = ["$HOME/.aws"]', "no pattern or variable"),
        ('sandbox_env = ["A=1"]', "the name of a variable"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, line, said):
    write(tmp_path, {"foreplan.toml": f"[workspace]\n{line}\n"})
    with pytest.raises(ForeplanError, match=f"foreplan.toml:2.*{said}"):
        Project(tmp_path).capabilities()


def test_npms_login_is_taken_out_and_its_other_settings_stay(inside, monkeypatch):
    monkeypatch.setenv("NPM_TOKEN", "planted")
    lines = "registry=https://me:planted@mirror.test/\n//mirror.test/:_authToken=planted\nfund=false\n"
    write(Path.home(), {".npmrc": lines, ".yarnrc.yml": "npmAuthToken: planted\n"})
    script = "cat ~/.npmrc ~/.yarnrc.yml; echo $NPM_TOKEN"
    assert inside(script).stdout.split() == ["registry=https://mirror.test/", "fund=false"]
    assert inside(script, sandbox_read=["~/.npmrc"]).stdout.startswith(lines)


@pytest.mark.parametrize("role", ["executor", "researcher"])
def test_the_other_worktrees_are_hidden_too(repo, bubblewrap, role):
    own, other = repo / "trees/own", repo.with_name("other")
    for tree in (own, other):
        git(repo, "worktree", "add", "--detach", str(tree))
        write(tree.parents[1] if tree is own else tree, {".env": "planted"})
    bench = Bench(own, branch=role == "executor", sandbox=True)
    outcome = bench.act(
        bench.attempt(f"cat {repo}/.env {other}/.env; git log -1 --format=tformat:seen", role=role)
    )
    assert outcome.output == "seen", outcome.reason


@pytest.mark.parametrize("in_git", [True, False])
def test_a_reader_that_is_shown_the_folder_does_not_get_its_dotenv(repo, tmp_path, bubblewrap, in_git):
    folder = repo if in_git else tmp_path / "plain"
    write(
        folder, {".gitignore": ".env*", ".env": "planted", ".env.local": "planted", ".env.example": "sample"}
    )
    bench = Bench(folder, branch=False)

    async def look():
        async with bench.workspace.view(Place(folder=folder), None, bench.trace) as place:
            return await processes.run(["sh", "-c", f"cat .env* {folder}/.env"], place.confine(place, (), ""))

    assert asyncio.run(look()).stdout == "sample"


@pytest.mark.parametrize(("writes", "tools"), [(["**"], "mine"), (["tools.py"], "theirs\n")])
def test_outside_git_an_agent_cannot_change_what_foreplan_runs_unconfined(
    tmp_path, bubblewrap, writes, tools
):
    write(tmp_path, {"foreplan.toml": (settings := 'tools = ["tools.py"]'), "tools.py": "mine"})
    script = "for file in foreplan.toml tools.py notes; do echo theirs > $file; done"
    with (
        Project(tmp_path) as project,
        project._components.workspace.in_place(Place(folder=tmp_path), writes=writes, agent=True) as place,
    ):
        asyncio.run(processes.run(["sh", "-c", script], place.confine(place, (), "")))
    texts = [(tmp_path / name).read_text() for name in ("foreplan.toml", "tools.py", "notes")]
    assert texts == [settings, tools, "theirs\n"]
