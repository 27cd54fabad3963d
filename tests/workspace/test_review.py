import asyncio

import pytest
from support.repos import Bench, commit, git

from foreplan.errors import Blocked, OverBudget, RateLimited
from foreplan.executors.review import judge
from foreplan.workspace.weakening import flags

YES = """echo '{"ok": true, "findings": []}'"""
NO = """echo '{"ok": false, "findings": ["It leaks the address."]}'"""
TESTS = "def test_a():\n    assert 1\n    assert 2\n\n\ndef test_b():\n    assert 3\n"


class Scripted:
    name = "scripted"

    def __init__(self, reply):
        self.reply = reply

    async def work(self, task):
        self.prompt = task.prompt
        if isinstance(self.reply, Exception):
            raise self.reply
        return self.reply


def test_the_reviewer_sees_the_criteria_the_diff_and_the_files_but_not_the_writers_word(repo, tmp_path):
    bench = Bench(repo, reviewer=f"(cat - a.txt; echo role $FOREPLAN_ROLE) > {tmp_path}/seen; {YES}")
    outcome = bench.step(
        "echo new > a.txt; echo Trust me", writes=["a.txt"], accept=["It is new."], check=["true"]
    )
    seen = (tmp_path / "seen").read_text()
    assert outcome.commit == bench.tip()
    assert "- It is new." in seen and "-one\n+new" in seen and seen.endswith("new\nrole reviewer\n")
    assert "Trust me" not in seen
    assert bench.trace.checks == [("true", True), ("It is new.", True)]


@pytest.mark.parametrize(
    ("reviewer", "why"), [(NO, "It leaks the address."), (f"touch x; {YES}", "changed x")]
)
def test_a_refusal_or_a_reviewer_that_writes_lands_nothing(repo, reviewer, why):
    bench = Bench(repo, reviewer=reviewer)
    outcome = bench.step("echo new > a.txt", writes=["a.txt"], accept=["It is safe."])
    assert outcome.result == "rejected" and why in outcome.reason
    assert bench.tip() == bench.start.base


def test_no_review_is_paid_for_work_that_fails_its_checks(repo, tmp_path):
    bench = Bench(repo, reviewer=f"touch {tmp_path}/asked; {YES}")
    assert (
        bench.step("echo x > a.txt", writes=["a.txt"], accept=["Good."], check=["false"]).result == "rejected"
    )
    assert not (tmp_path / "asked").exists()


def test_a_reader_is_judged_on_its_output_and_acceptance_on_the_whole_branch(repo, tmp_path):
    bench = Bench(repo, reviewer=f"cat > {tmp_path}/seen; {YES}")
    assert bench.step("echo Three tables.", accept=["It counts them."]).result == "ok"
    assert "Three tables." in (tmp_path / "seen").read_text()
    for name in "xy":
        bench.step(f"echo from-{name} > {name}", writes=[name])
    assert bench.step(id="acceptance", accept=["It all works."]).result == "ok"
    assert {"+from-x", "+from-y"} < set((tmp_path / "seen").read_text().splitlines())


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "Looks good!",
        "[true]",
        '{"ok": "true"}',
        '{"ok": 1}',
        '{"findings": []}',
        '{"ok": false}',
        Blocked("no"),
    ],
)
def test_only_a_clear_yes_passes(tmp_path, reply):
    verdict = asyncio.run(judge(Scripted(reply), Bench(tmp_path, branch=False).attempt(), ["Good."], "+x"))
    assert not verdict.ok and verdict.findings


@pytest.mark.parametrize("error", [RateLimited("429"), OverBudget("spent")])
def test_limits_are_not_verdicts(tmp_path, error):
    with pytest.raises(type(error)):
        asyncio.run(judge(Scripted(error), Bench(tmp_path, branch=False).attempt(), ["Good."], "+x"))


def test_a_huge_diff_cannot_hide_a_file_or_close_its_fence(tmp_path):
    agent, diff = Scripted('{"ok": true}'), "+```\n" + "+x\n" * 200_000 + "diff --git a/last.py b/last.py\n"
    assert asyncio.run(judge(agent, Bench(tmp_path, branch=False).attempt(), ["Good."], diff)).ok
    assert "````data\n+```" in agent.prompt and len(agent.prompt) < 310_000
    assert agent.prompt.endswith("diff --git a/last.py b/last.py\n\n````")


def test_weakened_tests_are_refused_outside_writes_and_reviewed_inside(repo, tmp_path):
    commit(repo, {"tests/test_x.py": TESTS})
    bench = Bench(repo, reviewer=f"cat > {tmp_path}/seen; {NO}")
    script = "sed -i '/test_b/,$d' tests/test_x.py; echo 'lanes = 1' > foreplan.toml"
    assert "foreplan.toml and tests/test_x.py" in bench.step(script, writes=["src"]).reason
    assert "reviewer" in bench.step(script, writes=["**"]).reason
    assert "tests/test_x.py: tests removed: test_b" in (tmp_path / "seen").read_text()


def test_with_no_reviewer_flags_go_to_the_user_and_the_commit(repo):
    commit(repo, {"tests/test_x.py": TESTS})
    bench = Bench(repo)
    landed = bench.step("sed -i '1i @pytest.mark.skip' tests/test_x.py", writes=["tests"]).commit
    assert "tests/test_x.py: skips added: 1" in bench.trace.notes[0]
    assert "skips added: 1" in git(repo, "log", "-1", "--format=%b", landed)
    assert [step for _, step in bench.commits()] == ["step"]


@pytest.mark.parametrize(
    ("path", "old", "new", "flag"),
    [
        ("test_x.py", TESTS, TESTS.replace("    assert 2\n", ""), "assertions removed: 1"),
        ("test_x.py", TESTS, TESTS.replace("test_a", "_test_a"), "tests removed: test_a"),
        ("test_x.py", TESTS, TESTS + "def test_c():\n    assert 4\n", None),
        ("test_x.py", TESTS, TESTS.replace("test_a()", "test_a(db)"), None),
        ("my é.test.ts", "it('adds', f)\n", "it.skip('adds', f)\n", "skips added: 1"),
        ("a_test.go", "func TestA(t) {}\n", "\n", "tests removed: TestA"),
        ("src/lib.rs", "#[test]\nfn adds() {}\n", "fn adds() {}\n", "tests removed: 1"),
        ("src/net.py", "def test_link():\n    assert up\n", "\n", None),
        ("package.json", '"test": "jest"\n', '"test": "true"\n', "changes how the checks run"),
        ("pyproject.toml", "version = 1\n", "version = 2\n", None),
        ("tests/conftest.py", "\n", "collect_ignore = ['x']\n", "changes how the checks run"),
    ],
)
def test_what_counts_as_weakening(repo, path, old, new, flag):
    commit(repo, {path: old})
    changed = commit(repo, {path: new})
    assert flags(Bench(repo, branch=False).workspace.diff(changed)) == ([f"{path}: {flag}"] if flag else [])


def test_moved_tests_are_not_lost(repo):
    commit(repo, {"tests/test_old.py": TESTS})
    git(repo, "mv", "tests/test_old.py", "tests/test_new.py")
    assert flags(Bench(repo, branch=False).workspace.diff(commit(repo, {}))) == []
