import pytest

from foreplan.plan.compared import compared

NAMES = {"args": {"n": 9, "rows": [{"a b": None}], "tags": ["x"], "url": "db://me:hunter22@host/x"}}


@pytest.mark.parametrize(
    ("expr", "said"),
    [
        ("args.n < 5 || args.n > 10", " (args.n is 9)"),
        ("args.rows[0]['a b'] != null", " (args.rows[0]['a b'] is null)"),
        ("args.rows.all(r, r.ok) && 'y' in args.tags", ' (args.rows is a list of 1, args.tags is ["x"])'),
        ("has(args.absent) || 'args.n' == ''", ""),
        ("args.url == ''", ' (args.url is "db://me:[redacted]@host/x")'),
    ],
)
def test_the_values_that_a_condition_names(expr, said):
    assert compared(expr, NAMES) == said
