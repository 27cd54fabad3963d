"""A secret that a step writes to a file is in no commit."""

import pytest
from support.repos import Bench, commit, git

from foreplan import Plan, Project
from foreplan.plan.secrets import Secrets

SECRET = "tok_ABCDEFGHIJKLMNOP"


@pytest.fixture(autouse=True)
def token(monkeypatch):
    monkeypatch.setenv("TOKEN", SECRET)


def history(repo):
    return git(repo, "log", "--all", "--patch", "--text", "-m")


@pytest.mark.parametrize(
    "script",
    [
        'echo "token=$TOKEN" > app.cfg',
        r'printf "\0\377%s" "$TOKEN" > app.cfg',
        'ln -s "$TOKEN" app.cfg',
        "echo $TOKEN > app.cfg; git add .; git -c user.name=A -c user.email=a@example.com commit -qm Mine",
    ],
)
def test_the_work_is_refused_and_kept_without_the_secret(repo, script):
    bench = Bench(repo, secrets=Secrets({"TOKEN": SECRET}))
    outcome = bench.step(f"echo useful > a.txt; echo $TOKEN > .env; {script}", writes=["**"])
    assert outcome.result == "rejected" and "wrote a secret to app.cfg," in outcome.reason
    assert bench.tip() == bench.start.base
    kept = (
        git(repo, "log", "--all", "--format=%s", "-S", "useful"),
        git(repo, "log", "--all", "-m", "-S", SECRET),
    )
    assert kept[0] and not kept[1]


def test_the_next_attempt_lands_once_it_has_removed_the_placeholder(repo):
    bench = Bench(repo, secrets=Secrets({"TOKEN": SECRET}))
    work = bench.act(bench.attempt("echo useful > a.txt; echo $TOKEN > app.cfg", writes=["**"])).commit
    assert bench.step("echo more >> a.txt", writes=["**"], work=work).result == "rejected"
    assert bench.step("rm app.cfg", writes=["**"], work=work).result == "ok"
    assert git(repo, "show", f"{bench.tip()}:a.txt") == "useful" and SECRET not in history(repo)


def test_a_value_that_the_file_held_already_is_not_the_steps_doing(repo):
    commit(repo, {"a.txt": f"{SECRET}\n"})
    bench = Bench(repo, secrets=Secrets({"TOKEN": SECRET}))
    assert bench.step("echo more >> a.txt", writes=["a.txt"]).result == "ok"
    assert git(repo, "show", f"{bench.tip()}:a.txt") == f"{SECRET}\nmore"


@pytest.mark.parametrize(
    ("name", "lands"), [("TOKEN", False), ("REAL_API_KEY", False), ("MAPS_API_KEY", True)]
)
def test_a_project_guards_its_listed_secrets_and_real_keys(repo, monkeypatch, name, lands):
    monkeypatch.setenv("REAL_API_KEY", "sk-0123456789abcdefghij")
    monkeypatch.setenv("MAPS_API_KEY", "development")
    step = {"id": "s", "run": f"echo ${name} > a.txt", "writes": ["a.txt"]}
    plan = Plan(title="Write", on_failure="stop", steps=[step])
    with Project(repo, secrets=["TOKEN"]) as project:
        project.approve(plan)
        result = project.run(plan)
    assert git(repo, "show", f"{result.branch}:a.txt") == ("development" if lands else "one")
    assert ("withheld" in history(repo)) is not lands
