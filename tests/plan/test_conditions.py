"""Conditions are exact, refuse what they cannot decide, and cost what they read."""

import operator
import random
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from zoneinfo import ZoneInfo

import pytest

from foreplan.core import facts
from foreplan.core.config import Config
from foreplan.plan import conditions, values
from foreplan.plan.cel import budget, functions
from foreplan.plan.conditions import BadCondition, evaluate, holds
from foreplan.plan.plan import Plan
from foreplan.project.pins import pins

SIGNS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
SIGNS |= {"==": operator.eq, "!=": operator.ne}
DATA = {
    "i": 7,
    "s": "héllo",
    "l": [1, 2, 3],
    "m": {"a": 1, "b": {"c": [1]}, "17": "x", "2030-03-10": "y"},
    "at": "2030-03-10T09:30:15.250+02:00",
    "day": date(2030, 3, 10),
    "when": datetime(2030, 3, 10, 7, 30, 15, 250000, UTC),
    "span": timedelta(minutes=90),
    "amount": Decimal("12.50"),
    "written": values.loads("1.10"),
    "none": None,
}
STANDARD = r"""
1 + 2 * 3 - -1 == 8 && -7 % 3 == -1 && 0x1F == 31 && 2u == 2 && 1e3 == 1000 && .5 == 0.5
'a\n\x41\u00e9\101' == "a\u000aAéA" && r'\d' == '\\d' && '''a'b''' == "a'b" && size(b'\xffé') == 3
s + '!' == 'héllo!' && size(s) == 5 && s.size() == 5 && 'apple' < 'banana' && false < true
s.startsWith('hé') && s.endsWith('lo') && s.contains('ll') && s.matches('^h.l+o$') && matches(s, '\w')
l + [4] == [1, 2, 3, 4] && l[0] == 1 && l[-1] == 3 && 2 in l && !(9 in l) && l.contains(3)
m.b.c[0] == 1 && m['a'] == 1 && 'a' in m && {1: 'a', 2: 'b'}[2] == 'b' && {'a': [1]} == {'a': [1.0]}
has(m.a) && !has(m.z) && !has(m.z.y) && none == null && s != null && size(none) == 0
l.all(x, x > 0) && l.exists(x, x == 2) && l.exists_one(x, x > 2) && m.exists(k, k == 'b')
l.filter(x, x > 1) == [2, 3] && l.map(x, x * 2) == [2, 4, 6] && l.map(x, x > 1, -x) == [-2, -3]
l.map(x, l.map(x, x)[0] + x) == [2, 3, 4] && l.map(x, l.filter(y, y < x).size()) == [0, 1, 2]
(i > 5 ? 'big' : m.z) == 'big' && (m.z || true) && !(m.z && false) && [0, 1].exists(x, 1 / x == 1)
int('12') == 12 && int(-1.9) == -1 && double('1e3') == 1000 && string(7) == '7' && uint(3) == 3
bool('true') && string(true) == 'true' && string(bytes('é')) == 'é' && dyn(1) == 1
type(i) == int && type(1.5) == double && type(s) == string && type(l) == list && type(m) == map
type(none) == null_type && type(true) == bool && type(type(1)) == type && type(1) != string
timestamp(at).getHours() == 7 && timestamp(at).getHours('Asia/Tokyo') == 16 && when.getHours('-02:30') == 5
when.getFullYear() == 2030 && when.getMonth() == 2 && when.getDate() == 10 && when.getDayOfMonth() == 9
when.getDayOfWeek() == 0 && when.getDayOfYear() == 68 && when.getMilliseconds() == 250
duration('1h30m') == span && span.getMinutes() == 90 && span.getHours() == 1 && string(span) == '5400s'
timestamp(at) + duration('1h') - when == duration('60m') && int(timestamp('1970-01-01T00:01:00Z')) == 60
"""
EXACT = """
0.2 + 0.1 <= 0.3 && 0.1 + 0.2 == 0.3 && 1.1 * 1.1 == 1.21 && 7 / 2 == 3.5 && 99.00 / 100 > 0.5
1 / 3 * 3 == 1 && 2 / 3 < 0.6666666666666666666666666666666667 && int(7 / 2) == 3 && l[4 / 2] == 3
12345678901234567890 != 12345678901234567891 && 9007199254740993 > 9007199254740992.0
amount > 0 && amount == 12.5 && amount in [12.5] && [amount] == [12.5] && written == 1.1 && -written < 0
amount == '12.50' && amount.startsWith('12.') && amount + ' EUR' == '12.50 EUR' && double(amount) == 12.5
'9' < '1000' && ' 9\\n' < 10 && '-5' < '-4.5' && '9' - '1' == 8 && '007' != '7' && '1.10' != '1.1'
at == when && at == '2030-03-10T07:30:15.25Z' && at < '2030-03-10T08:00:00Z' && at in [when]
'2030-03-10 09:00:00+02' < '2030-03-10 08:00:00 UTC' && '9:05' < '10:00' && at > '2030-01-01T00:00'
'2030-01-01T00:00:00.000000002Z' > '2030-01-01T00:00:00.000000001Z'
day == '2030-03-10' && day.startsWith('2030-03') && size(day) == 10 && 'due ' + day == 'due 2030-03-10'
day < when && day >= '2030-03' && day > '2029' && day + duration('24h') == '2030-03-11' && day != ''
span > '30s' && span == 'PT1H30M' && span * 2 == duration('3h') && span / duration('1h') == 1.5
17 in m && m[17] == 'x' && m[day] == 'y' && '1.2.3' < '1.2.4' && '20' + '30' == '2030'
"""


@pytest.mark.parametrize("expr", (STANDARD + EXACT).replace("\n\n", "\n").strip().split("\n"))
def test_what_holds(expr):
    assert holds(expr, DATA) and not holds(f"!({expr})", DATA)


def test_numbers_agree_with_python_however_they_are_held():
    chance = random.Random(1)

    def number():
        made = Decimal(chance.randrange(-(10 ** chance.choice([1, 3, 12, 25])), 1000))
        made = made.scaleb(-chance.choice([0, 0, 2, 7]))
        forms = [made, f"{made:f}", values.loads(f"{made:f}")]
        return Fraction(made), chance.choice(forms + [float(made)] * (len(str(made)) < 12))

    for _ in range(500):
        (x, a), (y, b) = number(), number()
        names, texts = {"a": a, "b": b}, isinstance(a, str) and isinstance(b, str)
        for sign, test in SIGNS.items():
            if not (texts and sign in ("==", "!=")):
                assert holds(f"a {sign} b", names) == test(x, y), (a, sign, b)
        assert holds("b == 0 || a / b * b == a", names)
        found = evaluate("[a - b, a * b, double(a) + b]", names)
        assert list(map(Fraction, found)) == [x - y, x * y, x + y]


def test_times_agree_with_python_in_any_zone():
    chance = random.Random(2)
    zones = [UTC, ZoneInfo("Europe/Berlin"), timezone(timedelta(hours=-9, minutes=-30))]
    start = datetime(2030, 10, 27, tzinfo=UTC)  # Berlin's clocks go back an hour later

    def moment():
        made = start + timedelta(minutes=30 * chance.randrange(5))
        local = made.astimezone(chance.choice(zones))
        return made, chance.choice([local, local.isoformat(), str(local)])

    for _ in range(300):
        (x, a), (y, b) = moment(), moment()
        for sign, test in SIGNS.items():
            assert holds(f"a {sign} b", {"a": a, "b": b}) == test(x, y), (a, sign, b)
        assert evaluate("a - b", {"a": a, "b": b}) == x - y


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("9", "1,000"),
        ("9,5", "10,5"),
        ("$9", "$1000"),
        ("EUR 9", "EUR 10"),
        ("9%", "85%"),
        ("9 GB", "10 GB"),
        ("-$5", "-$4"),
        ("1.9.0", "1.10.0"),
        ("31/01/2030", "01/02/2030"),
        ("Fri Feb  1 03:00:00 UTC 2030", "Thu Jan 31 03:00:00 UTC 2030"),
        ("9:00 am", "1:00 pm"),
        ("950.00", "n/a"),
        ("", 5),
        ("2030-01-01T10:00:00", "2030-01-01T09:30:00Z"),
        (date(2030, 1, 2), "2030-01-02T01:00:00+05:00"),
        (time(9), date(2030, 1, 1)),
        (float("nan"), 100),
        (Decimal("NaN"), 100),
        (None, 0),
        (True, 0),
    ],
)
def test_what_has_no_sure_order_is_refused(a, b):
    for expr in ("a < b", "!(a < b)", "b <= a"):
        with pytest.raises(BadCondition, match="cannot be evaluated"):
            holds(expr, {"a": a, "b": b})


@pytest.mark.parametrize(
    ("expr", "words"),
    [
        ("'9' + '1' <= 50", "to add them"),
        ("'9' + '1' <= '50'", "to add them"),
        ("m.z > 1", 'no key "z"; its keys are a, b'),
        ("l[3 / 2] > 0", "no item 1.5"),
        ("i % 0 == 1", "divides by zero"),
        ("l.all(x, x)", "neither true nor false"),
        ("s.matches('(')", "not a regular expression"),
        ("when.getHours('Mars/Base') == 1", "not a time zone"),
        ("when + duration('9999999d') > when", "out of range"),
        ("1e999 * 1e999 > 0", "1,000 digits"),
        ("1e999999 / 3 > 0", "1,000 digits"),
        ("s.startswith('h')", "try startsWith"),
        ("size(s, s) > 0", "number of arguments"),
        ("l.all(x > 1)", r"LIST.all\(x"),
        ("(" * 2000 + "-" * 2000 + "i" + ")" * 2000, "nested too deeply"),
    ],
    ids=lambda value: value[:30],
)
def test_a_refusal_says_why(expr, words):
    with pytest.raises(BadCondition, match=words):
        holds(expr, DATA)


def test_an_expression_gives_a_value_that_a_plan_can_hold():
    found = evaluate("{'a': [amount * 2, 6 / 3, 2 / 3], 1: day + duration('24h')}", DATA)
    assert found == {"a": [25, 2, Decimal("0." + "6" * 33 + "7")], "1": date(2030, 3, 11)}
    assert values.text(found["a"][0]) == "25.00" and values.decode(values.encode(found)) == found
    with pytest.raises(BadCondition, match="cannot hold"):
        evaluate("[b'a']", {})


def test_a_condition_touches_only_what_it_reads():
    class Untouchable(list):
        def __iter__(self):
            raise AssertionError("it was walked")

    output = {"rows": Untouchable([{"ok": True}] * 3)}
    assert holds("size(output.rows) == 3 && output.rows[1].ok", {"output": output})


def test_work_is_linear_where_it_can_be_and_bounded_elsewhere(monkeypatch):
    monkeypatch.setattr("foreplan.plan.cel.running.Budget", lambda: budget.Budget(100_000))
    names = {"l": list(range(5000)), "ids": [f"u{n}" for n in range(5000)]}
    assert holds("l.all(x, x in l) && ids.all(x, x in ids)", names)
    assert holds(" || ".join(f"l[0] == {n}" for n in range(2000, -1, -1)), names)
    doubled = "[1]" + ".map(x, [x, x])" * 60
    for expr in (
        "l.all(x, l.all(y, true)) || true",
        "l.all(x, l == l)",
        "!has(l.map(x, l + l).a)",
        "size(['ab']" + ".map(x, x + x)" * 60 + "[0]) > 0",
        f"{doubled} == {doubled}",
        doubled,
    ):
        with pytest.raises(BadCondition, match="operations, which is the limit"):
            evaluate(expr, names)


def test_a_macro_hides_its_variable():
    for name in functions.MACROS:
        assert conditions.variables(f"output.{name}(x, x.ok)") == (("output", None),)


@pytest.mark.parametrize(
    ("expr", "stale"),
    [
        ("inputs.n / 2 == 3", True),
        ("inputs.n / 2 * 1.5 == 3", True),
        ("inputs.n / 2.0 == 3", False),
        ("(double(inputs.n) + 1) / 2 == 3", False),
        ("inputs.s == 'a/b' // or c", False),
    ],
)
def test_an_approval_from_before_true_division_lapses_only_if_the_meaning_changed(expr, stale):
    step = {"id": "a", "ask": "Go?"}
    before = pins(Plan(title="T", steps=[step]), Config(), {})
    for parts in (
        {"steps": [step | {"when": expr}]},
        {"steps": [step | {"expect": [expr]}]},
        {"steps": [step], "acceptance": {"expect": [expr]}},
        {"steps": [step], "assumptions": [{"text": "So", "expect": [expr]}]},
    ):
        now = pins(Plan(title="T", **parts), Config(), {})
        assert ["7 / 2 was 3" in words for words in facts.changed(before, now, now)] == [True] * stale
