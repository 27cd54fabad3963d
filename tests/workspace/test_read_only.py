import asyncio

import pytest
from support.repos import Bench, fingerprint, git, until, write

from foreplan.core.protocols import Place, Trace
from foreplan.errors import ForeplanError


@pytest.mark.parametrize("branch", [True, False])
def test_a_researcher_that_writes_is_rejected_and_the_checkout_is_unharmed(repo, branch):
    before, bench = fingerprint(repo), Bench(repo, branch=branch)
    outcome = bench.step("echo mine > a.txt; touch new", role="researcher")
    assert outcome.result == "rejected" and outcome.reason.endswith("changed a.txt and new")
    assert outcome.commit is None and "mine" in bench.saved("a.txt")
    assert fingerprint(repo) == before


def test_without_a_branch_a_researcher_sees_the_checkout_as_it_stands(repo):
    write(repo, {"a.txt": "edited\n", "new.txt": "untracked\n", "out/data": "ignored\n"})
    (repo / "b.txt").unlink()
    before, bench = fingerprint(repo), Bench(repo, branch=False)
    script = f"test ! -e b.txt && cat a.txt new.txt out/data; echo the user types > {repo}/new.txt"
    outcome = bench.act(bench.attempt(script, role="researcher"))
    assert (outcome.result, outcome.output) == ("ok", "edited\nuntracked\nignored")
    (repo / "out/data").rename(repo / "data")
    (repo / "out").rmdir()
    assert bench.act(bench.attempt("ls", role="researcher")).output == "a.txt\ndata\nnew.txt"
    bench.workspace.clean()
    assert (repo / "data").exists() and fingerprint(repo)[".git/index"] == before[".git/index"]
    assert git(repo, "for-each-ref", "refs/foreplan") == ""


def test_outside_git_a_researcher_is_watched_in_place(tmp_path):
    write(tmp_path, {"a.txt": "one", "todo.md": "### [ ] a: Do\n"})
    bench = Bench(tmp_path, branch=False)
    ours = "echo '### [x] a: Do' > todo.md; mkdir plans .foreplan; touch plans/child.md .foreplan/journal"
    assert bench.step(ours, role="researcher").result == "ok"
    assert bench.step("rm a.txt", role="researcher").reason.endswith("changed a.txt")


def test_a_researcher_is_not_blamed_for_a_writer_beside_it(tmp_path):
    root = tmp_path / "project"
    root.mkdir()
    bench = Bench(root, branch=False)
    script = f"touch {tmp_path}/begun; until [ -e theirs ]; do sleep 0.02; done; touch mine"

    async def scenario():
        reader = asyncio.create_task(bench.carry(bench.attempt(script, role="researcher")))
        await until((tmp_path / "begun").exists)
        await bench.carry(bench.attempt("touch theirs", writes=["theirs"]))
        return await reader

    assert asyncio.run(scenario()).reason.endswith("changed mine")


def test_a_view_shows_the_tip_needs_no_setup_and_refuses_changes(repo):
    bench = Bench(repo)
    bench.step("echo new > a.txt", writes=["a.txt"])
    workspace = Bench(repo, branch=bench.code, setup="false").workspace

    async def scenario():
        async with workspace.view(Place(folder=repo), bench.code, Trace()) as place:
            assert (place.folder / "a.txt").read_text() == "new\n"
            write(place.folder, {"plan.md": "A plan", "out/cache": "ignored by git"})

    with pytest.raises(ForeplanError, match=r"changed plan\.md$"):
        asyncio.run(scenario())
