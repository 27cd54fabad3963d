import asyncio
import os
import subprocess
import sys
import threading
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pytest
from support.attempts import cancelled
from support.repos import IDENTITY, Bench, commit, fingerprint, git, make_repo, until, write

from foreplan import Context, processes, tool
from foreplan.core.protocols import Outcome
from foreplan.executors.lanes import LaneExecutor

GIT = f"git {' '.join(IDENTITY)}"


def test_a_dirty_checkout_is_left_byte_identical_and_the_user_is_told(repo):
    write(repo, {"a.txt": "staged\n"})
    git(repo, "add", "a.txt")
    write(repo, {"b.txt": "unstaged\n", "notes.txt": "untracked\n", "plans/p.md": "# Plan\n"})
    write(repo, {"foreplan.toml": ""})
    before = fingerprint(repo)
    bench = Bench(repo)
    assert bench.step("echo more >> a.txt", writes=["a.txt"], check=["test ! -e notes.txt"]).result == "ok"
    bench.workspace.clean()
    assert fingerprint(repo) == before
    assert bench.read("a.txt") == "one\nmore"
    assert git(repo, "stash", "list") == ""
    [note] = bench.start.notes
    assert "starts from HEAD" in note and note.endswith("a.txt, b.txt and notes.txt.")
    assert bench.trace.notes == []


def test_a_write_out_of_scope_is_refused_kept_and_left_out_of_the_next_attempt(repo):
    bench = Bench(repo)
    attempt = bench.attempt("echo mine > a.txt; mv b.txt c.txt", writes=["a.txt", "c.txt"])
    first = bench.act(attempt)
    assert first.result == "rejected" and "): b.txt" in first.reason
    assert bench.saved("a.txt") == {"one", "mine"}
    assert bench.verify(attempt, first).result == "rejected"
    assert bench.step("true", writes=["a.txt", "c.txt"], work=first.commit).result == "ok"
    assert [bench.read(name) for name in ("a.txt", "b.txt", "c.txt")] == ["mine", "two", "two"]


def test_the_work_of_a_failed_agent_is_saved(repo):
    bench = Bench(repo)
    outcome = bench.act(bench.attempt("echo half > a.txt; exit 1", writes=["a.txt"]))
    assert outcome.result == "retry" and bench.read("a.txt", outcome.commit) == "half"


def test_the_work_of_an_executor_that_raises_is_saved(repo):
    class Broken:
        async def execute(self, attempt):
            write(attempt.place.folder, {"a.txt": "half"})
            raise KeyError("oops")

    bench = Bench(repo)
    outcome = asyncio.run(LaneExecutor(Broken(), bench.workspace).execute(bench.attempt(writes=["a.txt"])))
    assert outcome.result == "unknown" and bench.read("a.txt", outcome.commit) == "half"


def test_cancelled_work_is_saved_and_recovered(repo, tmp_path):
    bench = Bench(repo)
    attempt = bench.attempt(f"echo half > a.txt; touch {tmp_path}/begun; sleep 600", writes=["a.txt"])

    async def scenario():
        task = asyncio.create_task(bench.executor.execute(attempt))
        await until((tmp_path / "begun").exists)
        assert bench.workspace.clean() == []
        while not task.done():  # an impatient user
            task.cancel()
            await asyncio.sleep(0.002)
        assert task.cancelled() and "half" in bench.saved("a.txt")
        return await bench.executor.recover(attempt)

    outcome = asyncio.run(scenario())
    assert outcome.result == "stopped" and bench.read("a.txt", outcome.commit) == "half"


@pytest.mark.parametrize("first", ["recover", "reuse", "clean"])
def test_work_left_by_a_crash_is_rescued_whatever_comes_first(repo, tmp_path, first):
    token = os.urandom(8).hex()
    script = f"echo half > a.txt; touch {tmp_path}/begun; sleep 600"
    program = (
        "import sys, pathlib; from support.repos import Bench; bench = Bench(pathlib.Path(sys.argv[1]))\n"
        "bench.act(bench.attempt(sys.argv[2], writes=['a.txt'], token=sys.argv[3]))"
    )
    engine = subprocess.Popen(
        [sys.executable, "-c", program, repo, script, token], cwd=Path(__file__).parents[1]
    )
    try:
        asyncio.run(until((tmp_path / "begun").exists))
        engine.kill()
        engine.wait()
        bench = Bench(repo)
        assert bench.workspace.clean() == [], "its agent still lives"
    finally:
        engine.kill()
        asyncio.run(processes.reap(token))
    if first == "reuse":
        assert bench.act(bench.attempt("cat a.txt; basename $PWD")).output == "one\nwork-1"
    elif first == "clean":
        assert len(bench.workspace.clean()) == 1
    outcome = asyncio.run(bench.executor.recover(bench.attempt(writes=["a.txt"], token=token)))
    assert bench.read("a.txt", outcome.commit) == "half"


def test_clean_keeps_what_a_person_left_in_a_lane_and_unregisters_it(repo):
    bench = Bench(repo)
    lane = Path(bench.act(bench.attempt("pwd")).output)
    write(lane, {"by-hand.txt": "precious"})
    assert bench.workspace.clean() == [str(lane)]
    assert bench.saved("by-hand.txt") == {"precious"}
    assert len(git(repo, "worktree", "list").splitlines()) == 1
    assert bench.step("echo y > a.txt", writes=["a.txt"]).result == "ok"


def test_links_are_never_followed(repo, tmp_path):
    outside = tmp_path / "outside"
    write(outside, {"keep.txt": "mine"})
    write(repo, {"out/conf/keep.txt": "copied"})
    bench = Bench(repo, copy=["out/conf/keep.txt"])
    script = f"rm -r out; for link in out link $TMPDIR/link; do ln -s {outside} $link; done"
    for _ in range(2):
        assert bench.files(bench.act(bench.attempt(script, writes=["link", "out"])).commit).count("link") == 1
    bench.workspace.clean()
    assert [(path.name, path.read_text()) for path in outside.iterdir()] == [("keep.txt", "mine")]


@pytest.mark.parametrize(
    "damage",
    [
        "rm .git",
        "rm -rf $PWD",
        "touch $(git rev-parse --git-dir)/index.lock",
        "mkdir -p out/x/y $TMPDIR/x/y; chmod 500 out/x $TMPDIR/x",
    ],
)
def test_a_damaged_lane_is_mended(repo, damage):
    bench = Bench(repo)
    bench.act(bench.attempt(damage, writes=["a.txt"]))
    assert bench.step("echo new > a.txt && git add a.txt", writes=["a.txt"]).result == "ok"


def test_an_ignored_deliverable_cannot_help_a_check(repo):
    bench = Bench(repo, setup="mkdir out; touch out/tool")
    script, writes = "echo built > out/app; echo x > a.txt", ["out/**", "a.txt"]
    assert "exited 1" in bench.step(script, writes=writes, check=["test -e out/app"]).reason
    assert "git ignores it" in bench.step(script, writes=writes, produces=["out/app"]).reason
    assert "only files that git ignores" in bench.step("echo built > out/app", writes=writes).reason
    assert bench.tip() == bench.start.base
    assert bench.saved("out/app") == {"built"} and bench.saved("out/tool") == set()


def test_copy_and_setup_serve_agents_and_checks_and_are_never_committed(repo, tmp_path):
    write(repo, {".env": "KEY=1\n", "local.cfg": "untracked\n"})
    setup = (
        f"echo $PWD >> {tmp_path}/setups; cp .env installed; mkdir -p gen out; touch gen/x out/y; echo >b.txt"
    )
    bench = Bench(repo, setup=setup.replace("b.txt", "b.t?t"), copy=[".env", "*.cfg"])
    usable = "test -e installed -a -e gen/x -a -e out/y -a -e local.cfg && grep -q KEY .env"
    for number in range(3):
        again = Bench(repo, branch=bench.code, **bench.config.workspace.model_dump())
        script = f"{usable} && echo > gen/{number}.py && echo leak >> .env && git add -Af"
        outcome = again.step(script, writes=["**"], check=[usable, "! grep leak .env"])
        assert outcome.result == "ok", outcome.reason
    assert bench.files() == [".gitignore", "a.txt", "b.txt", "gen/0.py", "gen/1.py", "gen/2.py"]
    assert bench.read("b.txt") == "two" and bench.saved(".env") == set()
    assert len((tmp_path / "setups").read_text().splitlines()) == 2  # one lane for work, one for checks


def test_ignored_instructions_for_an_agent_reach_its_lane_and_never_land(repo):
    write(repo, {"CLAUDE.local.md": "Use tabs.\n", ".git/info/exclude": "CLAUDE.local.md\n"})
    bench = Bench(repo)
    assert bench.step("cp CLAUDE.local.md a.txt", writes=["**"]).result == "ok"
    assert bench.read("a.txt") == "Use tabs." and "CLAUDE.local.md" not in bench.files()


def test_a_step_gets_the_lane_of_its_conversation_if_that_is_free(repo):
    pool = Bench(repo).workspace.pool
    with ExitStack() as held:
        first, second = (pool.take("work", held).project for _ in range(2))
    with ExitStack() as held:
        assert [pool.take("work", held, str(second)).project for _ in range(2)] == [second, first]


def test_setup_runs_again_when_the_dependencies_change(repo):
    commit(repo, {"package.json": "old"})
    bench = Bench(repo, setup="! grep -q broken *.json && mkdir out && cp *.json out/deps")
    assert bench.step("echo x > a.txt", writes=["a.txt"], check=["grep old out/deps"]).result == "ok"
    broken = bench.step("echo broken > package.json", writes=["*.json"], check=["true"])
    assert broken.result == "rejected" and "setup" in broken.reason
    assert (
        bench.step("echo new > package.json", writes=["*.json"], check=["grep new out/deps"]).result == "ok"
    )
    assert bench.act(bench.attempt("cat out/deps")).output == "new"


def test_a_file_that_setup_made_lands_if_the_step_was_to_change_it(repo):
    bench = Bench(repo, setup="echo made | tee deps.lock other.log")
    assert bench.step("echo edited | tee deps.lock other.log", writes=["deps.lock"]).result == "ok"
    assert bench.read("deps.lock") == "edited" and "other.log" not in bench.files()


def test_a_failing_setup_is_a_refusal_with_its_output(repo):
    outcome = Bench(repo, setup="echo no registry; exit 3").step("echo x > a.txt", writes=["a.txt"])
    assert outcome.result == "refused" and "exited 3\nno registry" in outcome.reason


def test_litter_is_neither_landed_nor_out_of_scope(repo):
    bench = Bench(repo)
    assert bench.step("echo 'x = 1' > m.py; python -c 'import m'; ls __pycache__", writes=["m.py"]).commit
    assert bench.files() == [".gitignore", "a.txt", "b.txt", "m.py"]


@pytest.mark.parametrize("style", ["path", "finder"])
def test_checks_import_the_lane_and_not_an_editable_install(tmp_path, monkeypatch, style):
    repo = make_repo(tmp_path / "project", {"src/pkg/__init__.py": "VALUE = 1\n", ".gitignore": "*.pyc\n"})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    [site] = tmp_path.glob("env/lib/*/site-packages")
    finder = (
        f"import sys, importlib.util\nMAPPING = {{'pkg': '{repo}/src/pkg'}}\n"
        "class Finder:\n"
        "    def find_spec(name, path=None, target=None):\n"
        "        if name in MAPPING:\n"
        "            return importlib.util.spec_from_file_location(name, MAPPING[name] + '/__init__.py')\n"
        "sys.meta_path.append(Finder)\n"
    )
    installs = {
        "path": {"pkg.pth": f"{repo}/src\n"},
        "finder": {"pkg.pth": "import __editable___pkg_finder\n", "__editable___pkg_finder.py": finder},
    }
    write(site, installs[style])
    monkeypatch.setenv("PATH", f"{tmp_path}/env/bin:{os.environ['PATH']}")
    check = "python -c 'import pkg; assert pkg.VALUE == 1'"
    subprocess.run(check, shell=True, check=True)
    before = fingerprint(site)
    outcome = Bench(repo).step("echo 'VALUE = 2' > src/pkg/__init__.py", writes=["src"], check=[check])
    assert outcome.result == "rejected" and "AssertionError" in outcome.reason
    assert fingerprint(site) == before


def test_hooks_and_a_missing_identity_do_not_stop_a_landing(repo):
    for name in ("pre-commit", "commit-msg", "post-checkout", "reference-transaction"):
        write(repo, {f".git/hooks/{name}": "#!/bin/sh\nexit 1\n"})
        (repo / ".git/hooks" / name).chmod(0o755)
    git(repo, "config", "commit.gpgSign", "true")
    outcome = Bench(repo).step("echo x > a.txt", writes=["a.txt"], check=["true"])
    assert git(repo, "log", "-1", "--format=%an", outcome.commit) == "Foreplan"


def test_commits_carry_the_users_identity(repo):
    git(repo, "config", "user.name", "Zoë")
    git(repo, "config", "user.email", "z@example.com")
    outcome = Bench(repo).step("echo x > a.txt", writes=["a.txt"])
    assert git(repo, "log", "-1", "--format=%an %ce", outcome.commit) == "Zoë z@example.com"


def test_submodules_are_there_to_read_and_changes_to_them_are_refused_and_kept(repo, tmp_path):
    library = make_repo(tmp_path / "library", {"lib.txt": "library\n"})
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", library, "vendor/lib")
    commit(repo, {})
    before, bench = fingerprint(repo), Bench(repo)
    outcome = bench.step("echo patched > vendor/lib/lib.txt", writes=["vendor"])
    assert outcome.result == "rejected" and "submodule" in outcome.reason
    assert bench.saved("vendor/lib/lib.txt") == {"patched"}
    outcome = bench.step(
        "cp vendor/lib/lib.txt a.txt", writes=["a.txt"], check=["cmp a.txt vendor/lib/lib.txt"]
    )
    assert outcome.result == "ok" and bench.read("a.txt") == "library"
    assert "vendor/lib" in bench.files() and fingerprint(repo) == before


def test_a_repository_that_the_agent_starts_lands_as_plain_files(repo):
    bench = Bench(repo)
    script = "git init -q app; cd app; echo '*.o' > .gitignore; touch main.c main.o"
    assert bench.step(script, writes=["app"]).result == "ok"
    assert [name for name in bench.files() if name.startswith("app")] == ["app/.gitignore", "app/main.c"]


def test_odd_paths_and_ids_in_a_project_below_the_top(tmp_path):
    top = make_repo(tmp_path / "mes projets é", {"sous dossier/[id].ts": "a\n", "other.txt": "b\n"})
    bench = Bench(top / "sous dossier", run="été ~ plan..lock")
    script = (
        """echo b > '[id].ts'; mkdir 'ç a'; echo c > 'ç a/-n "q".txt'; echo d > "$(printf 'ç a/x\\ny')" """
    )
    outcome = bench.step(script, id="Stream/..lock", writes=["[id].ts", "ç a"], produces=["ç a/*.txt"])
    assert outcome.result == "ok", outcome.reason
    assert {'sous dossier/ç a/-n "q".txt', "sous dossier/ç a/x\ny"} < set(bench.files())
    assert [step for _, step in bench.commits()] == ["Stream/..lock"]
    assert "../other.txt" in bench.step("echo x > ../other.txt", writes=["**"]).reason


def test_a_name_that_is_not_utf8_is_reported_as_text(repo):
    outcome = Bench(repo).step("""touch "$(printf 'caf\\351')" """, writes=["a.txt"])
    assert outcome.result == "rejected" and r"caf\udce9" in outcome.reason


def test_sixteen_lanes_start_at_once_each_with_its_own_folders_and_ports(repo, tmp_path):
    bench, gate = Bench(repo), tmp_path / "gate"
    gate.mkdir()
    script = (
        f"touch {gate}/$$; while [ $(ls {gate} | wc -l) -lt 16 ]; do sleep 0.2; done; git status && "
        "test -d $TMPDIR && echo $PWD $TMPDIR $(seq $FOREPLAN_PORT_FIRST $FOREPLAN_PORT_LAST) > "
    )

    async def scenario():
        attempts = [bench.attempt(f"{script}f{n}", id=f"s{n}", writes=[f"f{n}"]) for n in range(16)]
        return await asyncio.gather(*map(bench.carry, attempts))

    assert [(outcome.result, outcome.reason) for outcome in asyncio.run(scenario())] == [("ok", "")] * 16
    words = [word for n in range(16) for word in bench.read(f"f{n}").split()]
    assert len(set(words)) == len(words) == 16 * 52
    assert git(repo, "rev-list", "--count", f"main..{bench.code.branch}") == "16"


@pytest.mark.parametrize(
    "switch", ["true", "git checkout -qb mine", "git checkout -q foreplan/demo", "git switch -q dev"]
)
def test_an_agents_commits_are_taken_as_its_change_and_move_no_branch(repo, switch):
    git(repo, "branch", "dev")
    bench = Bench(repo)
    script = f"{switch} && echo x > a.txt && {GIT} commit -qam 'By the agent' && echo y > b.txt"
    attempt = bench.attempt(script, writes=["*.txt"])
    acted = bench.act(attempt)
    assert bench.tip() == git(repo, "rev-parse", "dev") == bench.start.base
    assert "By the agent" in git(repo, "log", "--format=%s", acted.commit)
    assert bench.verify(attempt, acted).result == "ok"
    assert (bench.read("a.txt"), bench.read("b.txt")) == ("x", "y")
    assert git(repo, "rev-list", "--count", f"main..{bench.code.branch}") == "1"


def test_commits_left_on_a_branch_that_the_agent_then_leaves_stay_off_the_real_one_and_are_kept(repo):
    bench = Bench(repo)
    script = f"git switch foreplan/demo; echo x > a.txt; {GIT} commit -am Unchecked; git switch -d main"
    acted = bench.act(bench.attempt(script, writes=["a.txt"]))
    assert bench.tip() == bench.start.base
    assert "Unchecked" in git(repo, "log", "--format=%s", acted.commit)


def test_an_agents_commits_move_no_branch_where_refs_are_in_a_reftable(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_DEFAULT_REF_FORMAT", "reftable")
    repo = make_repo(tmp_path / "project")
    if not (repo / ".git/reftable").exists():
        pytest.skip("this git has no reftables")
    bench = Bench(repo)
    script = f"git switch foreplan/demo; touch a; git add a; {GIT} commit -m Unchecked"
    acted = bench.act(bench.attempt(script, writes=["a"]))
    assert bench.tip() == bench.start.base and "Unchecked" in git(repo, "log", "--format=%s", acted.commit)
    assert bench.act(bench.attempt("true", writes=["a"])).commit is None


def test_an_attempt_is_not_over_until_its_work_is_saved(repo):
    bench = Bench(repo)
    attempt = bench.attempt("echo mine > a.txt", writes=["a.txt"])
    git(repo, "update-ref", obstacle := "refs/foreplan/work", "HEAD")
    outcome = bench.act(attempt)
    assert (outcome.result, outcome.alive) == ("unknown", True) and "could not be saved" in outcome.reason
    assert asyncio.run(bench.executor.recover(attempt)).alive
    git(repo, "update-ref", "-d", obstacle)
    outcome = asyncio.run(bench.executor.recover(attempt))
    assert not outcome.alive and bench.read("a.txt", outcome.commit) == "mine"


def test_a_change_hidden_from_git_status_is_still_seen(repo):
    script = "git update-index --assume-unchanged b.txt; echo x | tee a.txt b.txt"
    assert "): b.txt" in Bench(repo).step(script, writes=["a.txt"]).reason


def test_a_write_into_the_checkout_is_reported_but_a_ticked_plan_is_not(repo):
    commit(repo, {"todo.md": "### 1. [ ] step: Do it\n"})
    bench = Bench(repo)
    script = f"echo x > a.txt; echo x > {repo}/b.txt; echo '### 1. [x] step: Do it' > {repo}/todo.md"
    assert bench.step(script, writes=["a.txt"]).result == "ok"
    [note] = bench.trace.notes
    assert "in your checkout while this ran: b.txt." in note


def test_a_command_starts_afresh_but_its_probe_sees_its_work(repo):
    bench = Bench(repo)
    fields = {"run": "echo more >> a.txt", "probe": "grep more a.txt", "writes": ["a.txt"]}
    first = bench.act(bench.attempt(**fields))
    assert bench.act(replace(bench.attempt(work=first.commit, **fields), phase="probe")).result == "ok"
    assert bench.step(work=first.commit, **fields).result == "ok"
    assert bench.read("a.txt") == "one\nmore"


def test_a_command_without_writes_sees_the_tip_and_lands_nothing(repo):
    bench = Bench(repo)
    landed = bench.step("echo new > a.txt", writes=["a.txt"]).commit
    assert bench.step(run="grep new a.txt > report", check=["grep new a.txt"]) == Outcome()
    assert bench.tip() == landed and "report will not land" in bench.trace.notes[0]


def test_a_server_that_a_command_leaves_running_keeps_its_lane(repo):
    bench = Bench(repo)
    server = bench.attempt(run="sleep 600 >/dev/null 2>&1 & pwd")
    try:
        lane = bench.act(server).output
        assert bench.act(bench.attempt("pwd")).output != lane
    finally:
        asyncio.run(processes.reap(server.token))
    assert bench.act(bench.attempt("pwd")).output == lane


def test_files_folders_links_and_modes_change_places(repo):
    commit(repo, {"dir/x": "x", "linked/y": "y"})
    bench = Bench(repo)
    script = "rm -r a.txt dir linked; mkdir a.txt; touch a.txt/x dir; ln -s a.txt linked; chmod +x b.txt"
    check = "test -f a.txt/x -a -f dir -a -L linked -a -x b.txt"
    first = bench.act(bench.attempt(script, writes=["**"]))
    assert first.result == "ok", first.reason
    narrowed = bench.attempt("test -f a.txt -a -f dir/x -a -x b.txt", writes=["b.txt"], work=first.commit)
    assert bench.act(narrowed).result == "ok"
    assert bench.step(check, writes=["**"], check=[check], work=first.commit).result == "ok"


def test_started_from_a_git_hook_an_agents_git_still_works_on_its_lane(repo, monkeypatch):
    before, bench = fingerprint(repo), Bench(repo)
    with monkeypatch.context() as hook:
        for name, path in {"DIR": ".git", "WORK_TREE": "", "INDEX_FILE": ".git/index"}.items():
            hook.setenv(f"GIT_{name}", str(repo / path))
        script = f"echo x > a.txt && git rm -q b.txt && {GIT} commit -qam Mine"
        outcome = bench.step(script, writes=["*.txt"], check=["git grep -q x a.txt"])
    assert fingerprint(repo) == before and git(repo, "rev-parse", "main") == bench.start.base
    assert outcome.result == "ok" and bench.files() == [".gitignore", "a.txt"]


def test_a_thread_that_outlives_its_attempt_keeps_its_lane_and_its_late_work(repo):
    begun, go = threading.Event(), threading.Event()

    @tool
    def slow(ctx: Context):
        write(ctx.folder, {"a.txt": "half"})
        begun.set()
        go.wait(60)
        write(ctx.folder, {"a.txt": "whole"})

    bench = Bench(repo, tools=[slow])
    attempt = bench.attempt(tool="slow", writes=["a.txt"])

    async def scenario():
        task = asyncio.create_task(bench.executor.execute(attempt))
        await until(begun.is_set)
        await cancelled(task)
        other = await bench.executor.execute(bench.attempt("basename $PWD"))
        go.set()
        return other, await bench.executor.recover(attempt)

    other, late = asyncio.run(scenario())
    assert (other.output, late.result, bench.read("a.txt", late.commit)) == ("work-2", "ok", "whole")
    assert bench.act(bench.attempt("basename $PWD")).output == "work-1"


@pytest.mark.parametrize("manifest", ["gem.gemspec", "pubspec.yaml", "deno.json"])
def test_setup_runs_again_for_a_manifest_whose_lock_file_is_not_committed(repo, manifest):
    commit(repo, {manifest: "old"})
    bench = Bench(repo, setup=f"mkdir out && cp {manifest[:2]}* out/deps")
    assert bench.step("echo x > a.txt", writes=["a.txt"], check=["grep old out/deps"]).result == "ok"
    assert bench.step(f"echo new > {manifest}", writes=[manifest], check=["grep new out/deps"]).result == "ok"
