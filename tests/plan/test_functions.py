from datetime import date, timedelta
from decimal import Decimal

import pytest

from foreplan.plan import conditions, values
from foreplan.plan.cel import functions

ROWS = [
    {"id": "b", "price": 0.1, "tags": ["x"], "kind": "toy"},
    {"id": "a", "price": 0.2, "tags": ["y", "x"], "kind": "toy"},
    {"id": "c", "price": 0.1, "tags": [], "kind": "pen"},
]
NAMES = {"rows": ROWS, "stock": {"a": 3, "b": 0}, "owed": Decimal("950.00"), "day": date(2030, 1, 31)}


@pytest.mark.parametrize(
    ("expression", "written"),
    [
        ("rows.map(r, r.price).sum()", "0.4"),
        ("['1.10', '2.20'].sum()", "3.30"),
        ("[].sum()", "0"),
        ("[duration('1h'), duration('30m')].sum()", '"PT1H30M"'),
        ("owed * 2", "1900.00"),
        ("[owed]", '["950.00"]'),
        ("[min([3, 1, 2]), max(3, 7, 2), ['10', '9'].max()]", '[1, 7, "10"]'),
        ("rows.sortBy(r, r.price).map(r, r.id)", '["b", "c", "a"]'),
        ("rows.sortBy(r, [-r.price, r.id]).map(r, r.id)", '["a", "b", "c"]'),
        ("[rows.minBy(r, r.price).id, rows.maxBy(r, r.price).id]", '["b", "a"]'),
        ("rows.groupBy(r, r.kind).entries().map(e, [e.key, size(e.value)])", '[["toy", 2], ["pen", 1]]'),
        ("[2, 10, 1].sort().reverse()", "[10, 2, 1]"),
        ("[rows.first().id, rows.last().id]", '["b", "c"]'),
        ("[[1, 2, 3].slice(1), [1, 2, 3].slice(0, 9)]", "[[2, 3], [1, 2, 3]]"),
        ("rows.map(r, r.tags).flatten()", '["x", "y", "x"]'),
        ("[[1], null, [[2]]].flatten()", "[1, [2]]"),
        ("[1, 1.0, '1', true, {'a': 1}, {'a': 1.0}].distinct()", '[1, "1", true, {"a": 1}]'),
        ("stock.values().filter(n, n > 0)", "[3]"),
        ("[stock.keys(), stock.filter(k, stock[k] > 0)]", '[["a", "b"], ["a"]]'),
        ("stock.merge({'b': 1})", '{"a": 3, "b": 1}'),
        (
            "[round(2.675, 2), round(2.5), round(-2.5), round(1250, -2), round(3, 2)]",
            "[2.68, 3, -3, 1300, 3.00]",
        ),
        ("[floor(-1.5), ceil(1.01, 1), round(10 / 3, 2), abs(-0.5)]", "[-2, 1.1, 3.33, 0.5]"),
        (
            "[' É '.trim().lower(), 'éa'.upperAscii(), 'ÉA'.lowerAscii(), 'é'.upper()]",
            '["é", "éA", "Éa", "É"]',
        ),
        ("'a,b'.split(',').join(' & ').replace('b', 'c')", '"a & c"'),
        ("[[1, 2.5].join('-'), 'hello'.substring(1, 3), 'hello'.indexOf('z')]", '["1-2.5", "el", -1]'),
        ("day + duration('1d')", '"2030-02-01"'),
        ("date('2030-01-31T23:30:00Z', 'Europe/Paris')", '"2030-02-01"'),
        ("(day - date('2030-01-01')) / duration('1d')", "30"),
    ],
)
def test_a_function_gives_an_exact_result(expression, written):
    assert values.dumps(conditions.evaluate(expression, NAMES)) == written


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("[].first()", "empty list"),
        ("[].max()", "empty list"),
        ("[1, null].sum()", "one item is null"),
        ("stock.sum()", "OBJECT.values().sum()"),
        ("[1, 'a'].sort()", "wrong type"),
        ("['$9', '$10'].max()", "cannot be put in order"),
        ("round(1, 0.5)", "whole number"),
        ("round(1, 1000000000)", "at most 100 places"),
        ("'abc'.substring(2, 1)", "not before it"),
        ("now()", 'only to a "value"'),
    ],
)
def test_what_has_no_sure_answer_is_an_error(expression, words):
    with pytest.raises(conditions.BadCondition) as caught:
        conditions.evaluate(expression, NAMES)
    assert words in str(caught.value)


@pytest.mark.parametrize("expression", ["big.replace('', big)", "many.join(big)", "many.map(x, big)"])
def test_a_result_is_paid_for_before_it_is_made(expression):
    with pytest.raises(conditions.BadCondition, match="which is the limit"):
        conditions.evaluate(expression, {"big": "x" * 1_000_000, "many": ["a"] * 1000})


def test_the_variable_of_every_macro_is_known_to_be_bound():
    for name in functions.MACROS:
        assert conditions.variables(f"steps.a.{name}(x, x.n)") == (("steps", "a"),)


def test_a_duration_has_an_absolute_value():
    assert conditions.evaluate("abs(duration('-1h'))", {}) == timedelta(hours=1)
