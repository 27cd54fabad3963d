"""The Postgres migration, on a real server. Whatever goes wrong, no row is lost."""

import pytest
from support.runs import python, wait_until

from foreplan import ForeplanError, Project

PLAN, RUN = "plans/cents.md", "cents@production"
SAMPLE = [str(n) for n in range(1, 5001)]

# Holds the backfill in its third batch, for as long as the table `pause` has a row.
PAUSE = """
CREATE TABLE pause AS SELECT;
CREATE FUNCTION pause() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    WHILE EXISTS (SELECT FROM pause) LOOP PERFORM pg_sleep(0.01); END LOOP;
    RETURN NEW;
END $$;
CREATE TRIGGER pause BEFORE UPDATE ON orders FOR EACH ROW WHEN (NEW.id = 2500) EXECUTE FUNCTION pause();
"""


class Shop:
    def __init__(self, postgres, folder):
        self.postgres, self.folder = postgres, folder
        for name in ("shop_staging", "shop_production"):
            postgres.sql("postgres", f"CREATE DATABASE {name}")
            postgres.sql(name, (folder / "sql/sample.sql").read_text())
        self.project, self.plan = Project(folder), folder / PLAN

    def sql(self, statement):
        return self.postgres.sql("shop_production", statement)

    def run(self, env):
        self.project.approve(self.plan, env=env, by="tester")
        return self.project.run(self.plan, env=env)

    def confirm(self, word=True):
        self.project.answer(RUN, "contract", word)
        return self.project.resume(RUN)

    def amounts(self, expression="cents"):
        return self.sql(f"SELECT ({expression})::bigint FROM orders ORDER BY id").split("\n")

    @property
    def columns(self):
        query = "SELECT column_name FROM information_schema.columns WHERE table_name = 'orders'"
        return set(self.sql(query).split())


@pytest.fixture
def shop(example, cli, shop_server):
    example("migration")
    shop = Shop(shop_server, cli.folder)
    assert shop.run("staging").state == "done"
    assert shop.columns == {"id", "total"}  # production is as it was
    return shop


def test_production_waits_for_staging(example, cli, shop_server):
    example("migration")
    shop = Shop(shop_server, cli.folder)
    with pytest.raises(ForeplanError, match="staging"):
        shop.run("production")
    assert shop.columns == {"id", "total"}


def test_a_kill_in_the_backfill_then_late_rows_then_a_failure_after_the_contract(shop):
    shop.sql(PAUSE)
    shop.project.approve(shop.plan, env="production", by="tester")
    process = python(shop.folder, f"import foreplan; foreplan.Project().run({PLAN!r}, env='production')")
    try:
        backend = wait_until(
            lambda: shop.sql("SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep'")
        )
    finally:
        process.kill()
        process.wait()
    shop.sql(f"SELECT pg_terminate_backend({backend}, 60000); DELETE FROM pause")
    assert shop.sql("SELECT count(cents) FROM orders") == "2000"
    assert [(it.kind, it.id) for it in shop.project.resume(RUN).prompts] == [("confirm", "contract")]

    shop.sql("INSERT INTO orders (total) VALUES (19.99); UPDATE orders SET total = 7 WHERE id = 1")
    result = shop.confirm()
    assert result.steps["contract"].attempts == 0 and 'the output was "2"' in result.prompts[0].text
    shop.project.redo(RUN, "backfill")
    shop.project.resume(RUN)

    (shop.folder / "sql/report.sql").write_text("SELECT sum(total) FROM orders;")
    result = shop.confirm()
    assert result.state == "undone" and "Kept, because contract depended on it: expand" in result.reason
    assert (shop.columns, shop.amounts()) == ({"id", "cents"}, ["700", *SAMPLE[1:], "1999"])


def test_a_no_at_the_gate_leaves_the_table_as_it_was(shop):
    shop.run("production")
    assert shop.confirm(False).state == "undone"
    assert (shop.columns, shop.amounts("total * 100")) == ({"id", "total"}, SAMPLE)


def test_a_contract_that_the_database_refuses_is_probed_and_rolled_back(shop):
    shop.run("production")
    shop.sql("INSERT INTO orders (total) VALUES (19.99)")
    shop.confirm()
    result = shop.confirm()  # in spite of the evidence
    assert (result.state, result.prompts) == ("undone", [])
    assert (shop.columns, shop.amounts("total * 100")) == ({"id", "total"}, [*SAMPLE, "1999"])
