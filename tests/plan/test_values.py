"""Durations, references, conditions, links, globs, schemas, inputs, and the policy on real arguments."""

import itertools

import pytest

from foreplan.errors import ForeplanError
from foreplan.plan import conditions, durations, globs, graph, inputs, policy, references, schemas
from foreplan.plan.catalogue import Rule
from foreplan.plan.model import Input, Step
from foreplan.plan.plan import Plan
from foreplan.plan.words import listing, suggest


def test_durations():
    given = {
        "90s": 90,
        "20 min": 1200,
        "1h 30m": 5400,
        "1.5 Hours": 5400,
        "250ms": 0.25,
        "45": 45,
        2: 2,
        "~1d": 86400,
    }
    assert {text: durations.seconds(text) for text in given} == given
    assert [durations.spell(n) for n in (0.4, 45, 59.7, 90, 7200, 90000)] == [
        "0.4s",
        "45s",
        "1m",
        "1m 30s",
        "2h",
        "1d 1h",
    ]
    for bad in ("", "soon", "-1s", "1,5h", "1 month", "1h30", True, -1, float("nan"), 10**400):
        with pytest.raises(ValueError, match="not a duration"):
            durations.seconds(bad)


NAMES = {
    "steps": {"a-1": {"xs": [{"n": 1}], "a b": None}, "gone": references.SKIPPED},
    "inputs": {"n": 2},
    "answers": {},
}


def test_a_whole_reference_keeps_its_type_and_shares_nothing():
    value = {
        "all": "{{steps.a-1.xs}}",
        "text": "{{ inputs.n }}: {{ steps['a-1'].xs[-1] }}",
        "other": "{{ .Go }}",
    }
    result = references.resolve(value, NAMES)
    assert result == {"all": [{"n": 1}], "text": '2: {"n": 1}', "other": "{{ .Go }}"}
    result["all"][0]["n"] = 9
    assert NAMES["steps"]["a-1"]["xs"] == [{"n": 1}]
    assert references.mentions(value) == [("steps", "a-1"), ("inputs", "n")]
    assert references.resolve(["{{ steps.gone.x[0] }}", "{{ steps.a-1['a b'] }}"], NAMES) == [None, None]


def test_what_a_reference_brings_in_stays_text():
    text = "$(touch x) \"' \\1 {{ inputs.secret }} {{ steps.x }} <b> [red] \x1b[2J"
    names = {"steps": {"a": text, "b": {"k": [text]}}, "inputs": {"secret": "s"}}
    value = ["{{ steps.a }}", "> {{ steps.a }}", "{{ steps.b }}"]
    assert references.resolve(value, names) == [text, f"> {text}", {"k": [text]}]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("steps.a-1.ys", "keys are xs"),
        ("steps.a-1.xs[1]", "list of 1"),
        ("inputs.n.x", "it is 2"),
        ("answers.q", "no value"),
    ],
)
def test_a_path_that_leads_nowhere_says_what_is_there(text, words):
    with pytest.raises(references.BadReference, match=words):
        references.resolve(f"{{{{ {text} }}}}", NAMES)


OUTPUT = {"output": {"i": 1, "f": 1.5, "no": None, "s": "x", "l": [1, 2], "t": True, "big": 2**70}}


def test_conditions():
    for expr in (
        "i < 1.5",
        "f > 1",
        "i == 1.0",
        "f * 2 == 3",
        "i in [1.0]",
        "l == [1, 2.0]",
        "no == null",
        "big > 1",
    ):
        assert conditions.holds(f"output.{expr}", OUTPUT) is True
        assert conditions.holds(f"!(output.{expr})", OUTPUT) is False
    assert conditions.holds("steps.gone == null && steps['a-1'].xs.all(x, x.n < inputs.n)", NAMES)


@pytest.mark.parametrize(
    "expr", ["typo", "typo != 1", "s != 1", "t > 0", "no.x", "i", "i <", "i / 0 > 1", "l[5] == 1"]
)
def test_a_condition_that_cannot_be_decided_is_an_error(expr):
    with pytest.raises(conditions.BadCondition):
        conditions.holds(f"output.{expr}", OUTPUT)


def test_references_imply_edges():
    step = Step(
        id="z",
        needs=["a", "a"],
        after=["b"],
        args={"x": ["{{ steps.b }}", "{{ steps.c }} {{ answers.q }}"]},
        when="steps['d-1'].ok && inputs.s != 'steps.no' // steps.never",
        expect=["output.steps.x == steps.e"],
    )
    assert graph.links(step) == (("a", "c", "d-1", "e"), ("b",), ("q",))


def test_globs_cover():
    for pattern, path in [
        ("src", "src/a/.b"),
        ("./src/", "src/a"),
        ("**", ".x"),
        (".", "a"),
        ("**/*.py", "a.py"),
        ("app/[id]/*.ts", "app/[id]/a.ts"),
        ("a.{c,h}", "a.h"),
        ("src/*", "src/a/b"),
        ("caf\xe9", "cafe\u0301"),
    ]:
        assert globs.covers([pattern], path), pattern
    for pattern, path in [
        ("src", "src2/a"),
        ("*.py", "a/b.py"),
        ("src", "src/../x"),
        ("a/b", "a"),
        ("SRC", "src"),
    ]:
        assert not globs.covers([pattern], path), pattern


def test_overlap_and_within_never_err_on_the_unsafe_side():
    segments = ["a", "b.py", "*", "**", "*.py", "[ab]", "{a,b.py}"]
    patterns = ["/".join(parts) for n in (1, 2) for parts in itertools.product(segments, repeat=n)]
    patterns += ["a/**/*.py", "a/a/*.py", "{a/a,b}/b.py"]
    paths = [
        "/".join(parts)
        for n in (1, 2, 3)
        for parts in itertools.product(["a", "b", "b.py", "[ab]"], repeat=n)
    ]
    covered = {pattern: {path for path in paths if globs.covers([pattern], path)} for pattern in patterns}
    for x, y in itertools.product(patterns, repeat=2):
        if covered[x] & covered[y]:
            assert globs.overlap(x, y), (x, y)
            assert all(p == q for p, q in zip(globs.root(x), globs.root(y), strict=False))
        if globs.within(x, [y]):
            assert covered[x] <= covered[y], (x, y)
    for x, y in [("src/a/**", "src/b"), ("t/*.py", "t/*.js"), ("t/a_*", "t/b.py")]:
        assert not globs.overlap(x, y)
    for x, y in [("src/a/*.py", "src"), ("src/a/*.py", "src/**/*.py"), ("x", "**"), ("a.py", "*.py")]:
        assert globs.within(x, [y])


def test_the_quick_schema_test_agrees_with_the_validator():
    import jsonschema

    item = {"anyOf": [{"type": "integer"}, {"type": "null"}]}
    closed = {"type": "object", "properties": {"a": item}, "required": ["a"], "additionalProperties": False}
    values = [None, True, 1, 1.0, 1.5, "a", [], [1], [True], {}, {"a": 1}, {"a": "x"}, {"a": 1, "b": 2}]
    for schema in [
        {},
        item,
        closed,
        {"items": item},
        {"type": "number"},
        {"type": ["string", "null"]},
        {"enum": [1]},
    ]:
        for value in values:
            assert (schemas.mismatch(schema, value) is None) == jsonschema.Draft202012Validator(
                schema
            ).is_valid(value)
    assert "cannot be used" in schemas.mismatch({"$ref": "#/nowhere"}, 1)


def test_a_reference_stands_for_any_value_inside_alternatives():
    schema = {
        "anyOf": [
            {"type": "object", "properties": {"n": {"type": "integer", "minimum": 1}}},
            {"type": "null"},
        ]
    }
    assert schemas.mismatches(schema, {"n": "{{ inputs.n }}"}, templated=True) == []
    assert schemas.mismatches(schema, {"n": "one"}, templated=True)
    assert schemas.mismatch(schema, {"n": "{{ inputs.n }}"})


def test_inputs():
    kinds = [Input(name="id"), Input(name="n", type="number"), Input(name="b", type="boolean", default=False)]
    plan = Plan(title="T", steps=[], inputs=[*kinds, Input(name="j", type="json", default="text")])
    assert inputs.bind(plan, {"id": "007", "n": "12"}) == {"id": "007", "n": 12, "b": False, "j": "text"}
    assert inputs.bind(plan, {"id": 7, "n": 0.5, "b": "Yes", "j": "[1]"}) == {
        "id": "7",
        "n": 0.5,
        "b": True,
        "j": [1],
    }
    with pytest.raises(ForeplanError) as caught:
        inputs.bind(plan, {"idd": "x", "n": "1,200", "b": "maybe", "j": "{"})
    for words in ('Did you mean "id"', "--input id=", "'1,200'", "yes or no", "must be JSON"):
        assert words in str(caught.value)


def refusal(args, before=(), others=None, **rule):
    rules = [Rule(tool="other", max_calls=0), Rule(tool="offer", **rule)]
    if reason := policy.refusal(rules, "offer", args, ancestors=lambda tool: before):
        return reason
    for limit in policy.limits(rules, "offer", args):
        assert bool(limit.about) == ("same" in rule)
        calls = list(filter(limit.covers, (others or {}).get(limit.tool, [])))
        if len(calls) >= limit.most:
            return policy.exceeded(limit, calls)
    return None


def test_policy_reads_the_nearest_ancestor_about_the_same_thing():
    rule = {"after": ["screen"], "same": ["who"], "require": "after.screen.clear && args.pay <= 10"}
    calls = [
        policy.Call("screen", {"who": 1}, {"clear": True}),
        policy.Call("screen", {"who": 2}, {"clear": False}),
    ]
    assert refusal({"who": "1", "pay": 9.5}, calls, **rule) is None
    assert "is false" in refusal({"who": 1, "pay": 11}, calls, **rule)
    assert "is false" in refusal({"who": 2, "pay": 1}, calls, **rule)
    assert "has called screen for who 3" in refusal({"who": 3, "pay": 1}, calls, **rule)
    assert "is false" in refusal({"who": 1, "pay": "11"}, calls, **rule)
    assert "cannot be evaluated" in refusal({"who": 1, "pay": "1,000"}, calls, **rule)
    assert "does not give" in refusal({"pay": 1}, calls, **rule)


@pytest.mark.parametrize("who", [17, 17.0, "17", " 17"])
def test_policy_counts_one_value_however_it_is_spelt(who):
    assert "max_calls is 1" in refusal(
        {"who": who}, others={"offer": [{"who": 17}]}, max_calls=1, same=["who"]
    )
    assert refusal({"who": who}, others={"offer": [{"who": 18}]}, max_calls=1, same=["who"]) is None
    assert refusal({"who": who}, others={"offer": [{"who": 18}]}, max_calls=1)
    assert refusal({"who": who}, others={"no": [{"who": "17"}]}, never_after=["no"], same=["who"])
    assert refusal({"who": who}, others={"no": [{}]}, never_after=["no"], same=["who"])


def test_a_rule_in_words():
    assert policy.describe(Rule(tool="offer", after=["screen"], max_calls=1, same=["who"])) == (
        "offer must come after a step that calls screen and may be called at most once "
        "(for each who, across all runs)."
    )


def test_a_gate_does_not_open_because_in_was_given_the_wrong_type():
    with pytest.raises(conditions.BadCondition, match="contains"):
        conditions.holds("!('error' in output)", {"output": "an error"})
    with pytest.raises(conditions.BadCondition, match="wrong type"):
        conditions.holds("!(output in [17, 18])", {"output": "#17"})
    assert not conditions.holds("!(output in [17, 18])", {"output": "17"})
    assert conditions.holds("!(output in []) && output in [1, '17'] && 2.0 in [2]", {"output": "17"})


def test_a_suggestion_lists_only_a_few_names():
    names = [f"run-{number}" for number in range(30)]
    assert suggest("zzz", names[:3], "runs") == "The runs are run-0, run-1 and run-2."
    assert suggest("zzz", names, "runs") == f"The runs are {', '.join(names[:8])} and 22 more."


def test_a_listing_stays_one_line_of_unicode():
    assert listing(["a\nb", "caf\udce9"]) == r"a\nb and caf\udce9"


@pytest.mark.parametrize("expr", ["inputs.n > 2", "inputs.n + 2 == 5", "inputs.n == 3"])
def test_text_taken_for_a_number_is_explained(expr):
    with pytest.raises(conditions.BadCondition, match="of the wrong type"):
        conditions.holds(expr, {"inputs": {"n": "3 days"}})
    assert conditions.holds(expr, {"inputs": {"n": "3"}})


@pytest.mark.parametrize(
    ("schema", "answer", "read"),
    [
        (None, "3", "3"),
        ({"type": ["string", "integer"]}, "3", "3"),
        ({"type": "integer"}, "3", 3),
        ({"type": "boolean"}, "Yes", True),
        ({"enum": ["yes", "no", "maybe"]}, False, "no"),
    ],
)
def test_an_answer_is_read_as_its_step_wants_it(schema, answer, read):
    assert schemas.reading(schema, answer) == read


@pytest.mark.parametrize(
    "who", ["ann\u200b@x.org", "\ufeffann@x.org", "\u202aann@x.org \u202c", "an\xadn@x.org"]
)
def test_policy_counts_past_characters_that_cannot_be_seen(who):
    others = {"offer": [{"who": "ann@x.org"}]}
    assert "max_calls is 1" in refusal({"who": who}, others=others, max_calls=1, same=["who"])
