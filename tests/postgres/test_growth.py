"""What a request costs the server does not grow with the journal."""

from support.runs import plan, step, wait_until

from foreplan import tool

HISTORY = 40
ROWS_READ = """SELECT relname || ' ' || (seq_tup_read + coalesce(idx_tup_fetch, 0))
    FROM pg_stat_user_tables WHERE seq_tup_read + coalesce(idx_tup_fetch, 0) >= {}"""
OTHERS = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND usename IS NOT NULL"


@tool
async def refund(order: str) -> None:
    pass


def test_a_request_reads_none_of_the_earlier_ones(site):
    policy = [{"tool": "refund", "max_calls": 1, "same": ["order"]}]
    project = site.project(tools=[refund], policy=policy, lease="1s")
    paying = step("a", "refund", args={"order": "{{ inputs.order }}"}, confirm=True, uses=["bank"])
    plan(paying, inputs=[{"name": "order"}]).save(file := project.folder / "refund.json")

    def request(order):
        project.approve(file)
        (row,) = project.batch(file, [{"order": order}]).rows
        project.answer(row.run, "a", True)
        assert project.run(file, {"order": order}).state == "done"
        assert not project.inbox()
        assert len(project.overview(last=1).runs) == 1

    def leave():
        """A connection reports what it has read as it closes."""
        project.close()
        wait_until(lambda: site.sql(OTHERS) == "1")

    for order in range(HISTORY):
        request(str(order))
    leave()
    for order, statistics in (("new", ""), ("newer", "ANALYZE;")):
        site.sql(f"{statistics} SELECT pg_stat_reset()")
        request(order)
        leave()
        assert site.sql(ROWS_READ.format(1)) and not site.sql(ROWS_READ.format(HISTORY))
