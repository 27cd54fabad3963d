"""The commands in the manual and in the examples' own pages do what the pages say."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress

import pytest
from support.network import free_port

from foreplan import Project

BLOCK = re.compile(r"(?:^`([\w./-]+)`:\n\n)?^```(\w+)\n(.*?)^```$", re.M | re.S)
LINE = re.compile(r"(.+?)(?:\s+# (?:exits (\d+),? ?)?(?:prints (.+))?)?")


def follow(page, cli, section=None):
    """Write each named file and run each command. A command's comment says how it ends."""
    commands = 0
    source = page.read_text()
    if section:
        source = source.partition(f"\n## {section}\n")[2]
        source = re.match(r"(?:^```.+?^```$|(?!^## ).)*", source, re.M | re.S)[0]
    for name, language, text in BLOCK.findall(source):
        if name:
            cli.write(name, text)
            continue
        if language == "console":  # needs a model, a forge or an installation
            continue
        assert language == "sh", f"this block is neither a file nor commands:\n{text}"
        folder = cli.folder
        for line in text.splitlines():
            command, code, printed = LINE.fullmatch(line).groups()
            if command.startswith("cd "):
                folder /= command.removeprefix("cd ")
                continue
            done = subprocess.run(command, shell=True, cwd=folder, input="", capture_output=True, text=True)
            said = done.stdout + done.stderr
            assert done.returncode == int(code or 0), f"{line}\n{said}"
            assert not printed or printed in " ".join(said.split()), f"{line}\n{said}"
            commands += 1
    assert commands


def test_the_page_on_tools(cli, repository):
    follow(repository / "docs/tools.md", cli)
    with Project(cli.folder / "repo") as project:
        assert "foreplan.toml" in project.status("look").steps["status"].output


def test_the_page_on_safeguards(cli, repository):
    follow(repository / "docs/safeguards.md", cli)
    assert sorted(file.stem for file in cli.folder.glob("*.rotated")) == ["production", "staging"]
    assert "sample-token" not in (cli.folder / "ops/events.jsonl").read_text()


@pytest.mark.parametrize(
    ("name", "database", "query", "rows"),
    [
        ("recruiting", "hiring.db", "SELECT candidate, kind, revoked FROM letters", [("C3", "offer", 1)]),
        ("operations", "service.db", "SELECT * FROM orders, traffic", [(1, 1200, "EUR", 1)]),
    ],
)
def test_the_page_of_an_example(cli, example, name, database, query, rows):
    example(name)
    follow(cli.folder / "README.md", cli)
    assert cli.sql(database, query) == rows


def test_the_page_of_the_migration(cli, example, shop_server):
    example("migration")
    follow(cli.folder / "README.md", cli)
    assert (
        shop_server.sql("shop_production", "SELECT count(cents), sum(cents) FROM orders") == "5001|12504499"
    )


def test_the_readme(cli, repository):
    follow(repository / "README.md", cli)
    assert (cli.folder / "draft.txt").exists() and not (cli.folder / "site.txt").exists()


def test_the_page_on_runs(cli, repository):
    follow(repository / "docs/runs.md", cli)
    assert (cli.folder / "published.txt").read_text() == "1.0\n"


def test_repeating_and_waiting(cli, repository):
    follow(repository / "docs/plan-format.md", cli, "Repeating and waiting")
    assert sorted((cli.folder / "sent.txt").read_text().splitlines()) == ["post C3", "sms A1"]


def test_shipping_a_feature(cli, repository):
    follow(repository / "docs/ship-a-feature.md", cli)
    assert "index.txt" in (cli.folder / "greet.md").read_text()
    assert (cli.folder / "greeting.txt").read_text() == "Salut\n"


def test_running_a_workflow(cli, repository):
    follow(repository / "docs/run-a-workflow.md", cli)
    paid = cli.sql("ledger.db", "SELECT invoice, amount FROM payments ORDER BY invoice")
    assert paid == [("A-2", 80), ("A-3", 45)]  # A-1 was refunded


def test_running_a_task_list(cli, repository):
    follow(repository / "docs/run-a-task-list.md", cli)
    assert "[ ]" not in (cli.folder / "tasks.md").read_text()
    assert sorted(file.stem for file in cli.folder.glob("*.py")) == ["book", "loan", "store"]


def test_running_a_service(cli, repository):
    page = (repository / "docs/run-a-service.md").read_text()
    follow(cli.write("page.md", page[: page.index("## 3.")]), cli)
    assert cli("receipts", "large", "--json").out.count('"confirmed_by": "ann"') == 1


def test_the_page_on_the_journal(cli, repository):
    follow(repository / "docs/journal.md", cli)
    assert (cli.folder / "posted.txt").read_text() == "kim@example.com\n"


def test_the_page_of_the_service(cli, example, postgres, monkeypatch):
    example("service")
    page = (cli.folder / "README.md").read_text()
    monkeypatch.setenv("DATABASE_URL", postgres.url(postgres.database()))
    monkeypatch.setenv("TOKENS", re.search(r"export TOKENS=(.+)", page)[1])
    page = page.replace("8001", str(free_port())).replace("8002", str(free_port()))
    try:
        follow(cli.write("page.md", re.sub(r"```console\n.*?```\n", "", page, flags=re.S)), cli)
    except BaseException:
        for file in cli.folder.glob("*.pid"):
            with suppress(ProcessLookupError):
                os.kill(int(file.read_text()), signal.SIGKILL)
        raise
    assert len([*cli.folder.glob("payments/*")]) == 1
    assert "Traceback" not in (cli.folder / "b.log").read_text()


def test_running_a_service_on_two_machines(cli, repository, postgres, monkeypatch):
    monkeypatch.setenv("FOREPLAN_JOURNAL", postgres.url(postgres.database()))
    page = (repository / "docs/run-a-service.md").read_text()
    follow(cli.write("page.md", page[page.index("## 3.") :]), cli)
    assert (cli.folder / "posted.txt").read_text() == "posted by b\n"


def test_the_page_on_the_api(cli, repository):
    blocks = re.findall(r"```python\n(.*?)```", (repository / "docs/python.md").read_text(), re.S)
    assert len(blocks) == 6
    subprocess.run([sys.executable, cli.write("page.py", "\n".join(blocks))], cwd=cli.folder, check=True)


def test_every_link_leads_somewhere_and_the_readme_lists_every_page(repository):
    pages = [*repository.glob("*.md"), *repository.glob("docs/*.md"), *repository.glob("examples/*/*.md")]
    for page in pages:
        prose = re.sub(r"^(```+).*?^\1$|`[^`\n]*`", "", page.read_text(), flags=re.S | re.M)
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)", prose):
            file = page.parent / target if target else page
            assert file.exists(), f"{page.name} links to {target}"
            if anchor:
                headings = re.findall(r"^#+ (.+)$", file.read_text(), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings], (
                    anchor
                )
    everything = "".join(
        page.read_text() for page in (repository / "README.md", repository / "docs/benchmarks.md")
    )
    assert [page.name for page in repository.glob("docs/*.md") if page.name not in everything] == []
