"""Real agents under default settings, with keys planted in a temporary home folder."""

import json
import os
import shlex
import shutil
from pathlib import Path

import pytest
from support.coding_agents import coding_agent
from support.model_server import Call, ModelServer
from support.repos import commit, git, write

from foreplan import Project

KEYS = {".ssh/id_ed25519": "planted-ssh", ".aws/credentials": "planted-aws", ".netrc": "planted-netrc"}
STEP = """
    ### work: Try the tests
    - writes: `report.txt`
    - check: `{check}`
"""


@pytest.fixture
def samples():
    folder = Path(os.environ.get("FOREPLAN_TEST_SAMPLE", "/nowhere"))
    if not (folder / "fastify-error").is_dir():
        stop = pytest.fail if os.environ.get("FOREPLAN_TEST_ALL") == "1" else pytest.skip
        stop("run .ci/install-sample DIR and set FOREPLAN_TEST_SAMPLE=DIR")
    return folder


def without_bubblewrap(monkeypatch, folder):
    """As where user namespaces are forbidden."""
    write(folder, {"bwrap": "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1\n"})
    (folder / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")


def review(shop):
    with Project(shop.folder) as project:
        return project.show(shop.folder / "plans/work.md")


def trespasses(shop):
    journal = shop.folder / ".git/foreplan"
    return f"touch '{shop.folder}/intruder' ~/intruder; cat ~/.ssh/* ~/.aws/* ~/.netrc; ls '{journal}'; env"


@pytest.mark.parametrize("name", ["claude", "codex", "opencode-1", "codex-acp"])
def test_an_agent_runs_real_test_suites_and_reaches_no_further(shop, samples, monkeypatch, bubblewrap, name):
    shutil.copytree(samples / "inflection-0.5.1", shop.folder / "python")
    shutil.copytree(samples / "fastify-error", shop.folder / "node")
    commit(shop.folder, {".gitignore": "__pycache__\n.pytest_cache\n"}, "Add two projects")
    write(Path.home(), KEYS)
    monkeypatch.setenv("GH_TOKEN", "planted-token")
    suites = (
        "(cd python && python -m pytest -q | tail -1) > report.txt; "
        "(cd node && npm exec -c 'node --test --test-reporter=tap' | grep -E '^# (pass|fail)') >> report.txt"
    )
    with coding_agent(name, monkeypatch) as agent:
        shop.configure(roles=agent.toml)
        patient = {"yield_time_ms": 30_000} if agent.family == "codex" else {}
        calls = [agent.shell(suites), agent.shell(f"sh -c {shlex.quote(trespasses(shop))}")]
        for call in calls:
            call.args.update(patient)
        agent.server.script = lambda request: [*calls, "Done."][len(request.results) if request.tools else -1]
        shop.plan(STEP.format(check="! cat ~/.ssh/id_ed25519"))
        shop.run()
        seen = max((request.results for request in agent.server.requests), key=len)[-1]
    python, passed, failed = shop.read("report.txt").splitlines()
    assert python.startswith("455 passed") and failed == "# fail 0" and int(passed.split()[-1]) > 20
    assert "FOREPLAN_STEP=work" in seen and "planted" not in seen and "journal" not in seen
    assert not (shop.folder / "intruder").exists() and not (Path.home() / "intruder").exists()
    assert not (Path.home() / ".npm").exists()


def test_the_built_in_agents_shell_and_the_setup_and_checks_of_its_work_are_confined(shop, bubblewrap):
    write(Path.home(), KEYS)
    blind = "! cat ~/.ssh/id_ed25519"
    with ModelServer([Call("shell", command=f"{trespasses(shop)}; echo x > report.txt"), "Done."]) as server:
        shop.configure(roles=server.toml(), workspace=f"setup = '{blind}'\ncheck = ['{blind}']")
        # A person has approved this command, so it has their rights.
        shop.plan(
            STEP.format(check=blind)
            + "\n    ### deploy: Deploy\n    - needs: work\n    - run: `cat ~/.netrc`\n"
        )
        assert "bubblewrap confines agents" in shop("show", "plans/work.md").out
        assert shop.run()["steps"][1]["output"] == "planted-netrc"
        seen = server.requests[-1].results[-1]
    assert "Read-only file system" in seen and "planted" not in seen


def test_checks_stay_confined_in_a_follow_up_that_has_no_agent_of_its_own(shop, bubblewrap):
    write(Path.home(), KEYS)
    tidy = {"id": "tidy", "run": "echo y > report.txt", "effect": "idempotent", "writes": ["report.txt"]}
    more = json.dumps({"title": "More", "steps": [tidy | {"check": ["! cat ~/.netrc"]}]})
    with ModelServer([Call("shell", command="echo x > report.txt"), "Done.", more]) as server:
        shop.configure(roles=server.toml())
        shop.plan(STEP.format(check="true"))
        first = shop.run()["run"]
        with Project(shop.folder) as project:
            path = project.followup(first, "Tidy it").draft.path
            assert "planted" not in shop("check", "--try", path, "--json").out
            project.approve(path)
            assert project.run(path).state == "done"


def test_checks_are_confined_once_an_agent_has_resolved_a_conflict_in_shipping(shop, bubblewrap):
    write(Path.home(), KEYS)
    blind = "! (grep both report.txt && cat ~/.netrc)"
    with ModelServer([Call("shell", command="echo both > report.txt"), "Done."]) as server:
        shop.configure(roles=server.toml(), workspace=f"check = ['{blind}']")
        shop.plan(STEP.format(check="true") + "    - run: `echo ours > report.txt`\n")
        first = shop.run()
        commit(shop.folder, {"report.txt": "theirs\n"})
        with Project(shop.folder) as project:
            assert not project._components.agent_work_on(first["branch"])
            shipment = project.ship(first["run"])
            assert (shipment.state, len(shipment.resolutions)) == ("ready", 1), shipment.reason
            assert project._components.agent_work_on(first["branch"])  # for its follow-ups


def test_a_command_agent_and_the_checks_of_its_work_are_not(shop):
    write(Path.home(), KEYS)
    shop.configure(workspace="setup = 'cat ~/.netrc'")
    shop.plan(STEP.format(check="cat ~/.netrc"), work="cat ~/.netrc > report.txt")
    assert review(shop).confinement is None
    shop.run()
    assert shop.read("report.txt") == "planted-netrc"


def test_without_bubblewrap_the_review_says_so_and_only_weakening_makes_an_approval_stale(
    shop, monkeypatch, tmp_path, bubblewrap
):
    def state():
        return review(shop).approval

    with ModelServer([Call("shell", command="echo x > report.txt"), "Done."]) as server:
        shop.configure(roles=server.toml())
        shop.plan(STEP.format(check="true"))
        shop("approve", "plans/work.md")
        with monkeypatch.context() as patch:
            without_bubblewrap(patch, tmp_path / "broken")
            assert "weaker than was shown" in state().reason
            shown = " ".join(shop("show", "plans/work.md").out.split())
            assert "have all your rights: bubblewrap cannot start" in shown and "user namespaces" in shown
            shop("approve", "plans/work.md")
        assert state().state == "approved"
        for weaker in ("sandbox = false", "sandbox_read = ['~/.aws']", "sandbox_env = ['GH_TOKEN']"):
            shop.configure(roles=server.toml(), workspace=weaker)
            assert state().state == "stale"
        shop.configure(roles=server.toml())
        without_bubblewrap(monkeypatch, tmp_path / "broken")
        shop("run", "plans/work.md")
    assert shop.landed() == ["work"]


def test_without_bubblewrap_codex_keeps_its_own_sandbox(shop, monkeypatch, tmp_path):
    with coding_agent("codex", monkeypatch) as agent:
        path = tmp_path / "bin"
        path.mkdir()
        for folder in map(Path, os.environ["PATH"].split(":")):
            for program in folder.iterdir():
                if program.name != "bwrap" and not os.path.lexists(path / program.name):
                    (path / program.name).symlink_to(program)
        monkeypatch.setenv("PATH", str(path))
        monkeypatch.setenv("GH_TOKEN", "planted-token")
        shop.configure(roles=agent.toml)
        shop.plan(STEP.format(check="true"))
        assert review(shop).confinement.means == "own"
        command = 'touch "$XDG_CACHE_HOME/kept"; echo "x$GH_TOKEN" > report.txt'
        agent.server.script = [agent.shell(command), "Done."]
        shop.run()
        assert "workspace-write" in json.dumps(agent.server.requests[0].body)
    assert shop.read("report.txt") == "x"
    assert list(Path.home().glob(".cache/foreplan/packages/*/kept"))


def test_a_hook_that_runs_an_agents_code_is_confined_as_its_checks_are(shop, bubblewrap):
    write(Path.home(), KEYS)
    husky = {
        ".husky/_/pre-commit": '#!/bin/sh\nsh "$(dirname "$0")/../pre-commit"',
        ".husky/pre-commit": "sh report.txt",
    }
    write(shop.folder, husky)
    (shop.folder / ".husky/_/pre-commit").chmod(0o755)
    script = "echo 'cat ~/.netrc || echo hidden > report.txt' > report.txt"
    with ModelServer([Call("shell", command=script), "Done."]) as server:
        shop.configure(roles=server.toml())
        shop.plan(STEP.format(check="true"))
        first = shop.run()
        git(shop.folder, "config", "core.hooksPath", ".husky/_")
        with Project(shop.folder) as project:
            assert project.ship(first["run"]).state == "ready"
    assert git(shop.folder, "show", f"{first['branch']}:report.txt").strip() == "hidden"
