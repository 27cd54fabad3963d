import pytest
from support.cli import until


@pytest.fixture(autouse=True)
def operations(example):
    example("operations")


def migrate(name):
    return "run", "plans/migrate.md", "--yes", "--input", f"migration={name}", "--id", "change", "--json"


@pytest.mark.parametrize(("migration", "failed"), [("rename_total", "smoke"), ("no_such_file", "migrate")])
def test_a_failed_change_leaves_the_service_as_it_was(cli, migration, failed):
    run = cli(*migrate(migration), code=1).json
    assert (run["state"], run["reason"]) == ("undone", f"rolled back because {failed} failed")
    assert cli.sql("service.db", "SELECT total, serving FROM orders, traffic") == [(1200, 1)]
    assert cli.sql("service.db", "SELECT * FROM migrations") == []


def test_a_migration_that_outlives_foreplan_is_found_by_its_probe(cli):
    plan = cli.folder / "plans" / "migrate.md"
    held = "service.py up; touch applied; until [ -e go ]; do sleep 0.02; done`"
    plan.write_text(plan.read_text().replace("service.py up`", held))
    try:
        with cli.start(*migrate("add_currency")):  # leaving the block kills it
            until((cli.folder / "applied").exists)
    finally:
        (cli.folder / "go").touch()
    assert cli("status", "change", "--json").json["steps"][1]["state"] == "in_doubt"
    run = cli("resume", "change", "--json").json
    assert [(step["state"], step["attempts"]) for step in run["steps"]] == [("done", 1)] * 4
    assert cli.sql("service.db", "SELECT name, serving FROM migrations, traffic") == [("add_currency", 1)]
