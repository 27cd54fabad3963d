import pickle
import subprocess
import sys

import pytest

from foreplan import PlanError
from foreplan.plan.catalogue import Catalogue, Rule, ToolSpec
from foreplan.plan.model import Step
from foreplan.plan.plan import Plan, read_text
from foreplan.plan.validate import validate

WHO = {"type": "object", "properties": {"who": {"type": "string"}, "pay": {"type": "integer", "minimum": 1}}}
RESULT = {"type": "object", "properties": {"clear": {"type": "boolean"}}, "additionalProperties": False}
TOOLS = {
    "look": ToolSpec(name="look", effect="read"),
    "screen": ToolSpec(name="screen", parameters=WHO, returns=RESULT, effect="read"),
    "offer": ToolSpec(name="offer", parameters={**WHO, "required": ["who"]}),
    "reject": ToolSpec(name="reject", parameters=WHO),
}


def check(body, warnings=False, **options):
    options.setdefault("has_program", {"ls", "grep", "make", "pytest", "find"}.__contains__)
    reading = read_text(f"# T\n## Steps\n{body}", "p.md")
    catalogue = Catalogue(tools=TOOLS, agents=["deep"], **options)
    return reading.diagnostics + validate(reading.plan, catalogue, reading.source, warnings=warnings)


def test_all_problems_are_reported_at_once_with_their_lines():
    found = check(
        '### a\n- needs: b\n### b\n- args: `{"x": "{{ steps.c.y }}"}`\n### c\n- after: a\n'
        '### d\n- effort: soon\n- nedes: a\n### d\n- needs: gone\n- args: `{"x": "{{ inputs.who }}"}`\n'
    )
    assert sorted((problem.line, problem.code, problem.step) for problem in found) == [
        (4, "cycle", "a"),
        (10, "bad-value", "d"),
        (11, "unknown-field", "d"),
        (12, "duplicate-id", "d"),
        (13, "unknown-step", "d"),
        (14, "bad-reference", "d"),
    ]
    assert "a -> b -> c -> a" in "".join(map(str, found))


@pytest.mark.parametrize(
    ("body", "line", "words"),
    [
        ("- tool: ofer", 4, 'Did you mean "offer"?'),
        ('- tool: screen\n- args: {"woh": "x"}', 5, 'Did you mean "who"?'),
        ("- tool: offer", 3, "'who' is a required"),
        ('- tool: offer\n- args: {"who": "x", "pay": 0}', 5, "pay: 0 is less than"),
        ('- tool: offer\n- args: {"who": "x", "pay": "{{ steps.b }}0"}\n### b', 5, "not of type 'integer'"),
        ("- tool: offer\n- args: {who}", 5, "not valid JSON"),
        ("- tool: reject\n- effect: read", 5, "lowers the effect"),
        ("- tool: look\n- undo: ls", 5, 'cannot have "undo"'),
        ("- tool: look\n- run: ls", 5, "more than one action"),
        ("- ask: Why?\n- writes: x", 5, 'cannot have "writes"'),
        ("- role: researcher\n- writes: x", 5, 'cannot have "writes"'),
        ("- effect: once", 4, 'cannot have "effect"'),
        ("- always: yes", 4, 'no "after"'),
        ("- timeout: 0s", 4, "zero"),
        ("- owner: deap", 4, 'Did you mean "deep"?'),
        ("- writes: src, ../x", 4, "outside the project"),
        ("- writes: /etc", 4, "outside the project"),
        ('- returns: {"type": "thing"}', 4, "unusable"),
        ('- returns: {"name": "string"}', 4, "any value would fit"),
        ('- run: ls\n- args: {"a b": 1}', 5, "environment variable"),
        ('- args: {"x": "{{ step.b }}"}', 4, 'Start it with "steps"'),
        ('- args: {"x": "{{ steps.b | upper }}"}', 4, "no filters"),
        ('- args: {"x": "{{ steps.b }"}', 4, "not closed"),
        ('- args: {"x": "{{ steps.b }}"}\n### b\n- waive: By hand', 4, "waived"),
        ('- args: {"x": "{{ steps.b.claer }}"}\n### b\n- tool: screen', 4, 'Did you mean "clear"?'),
        ("- when: steps.b.claer\n### b\n- tool: screen", 4, 'Did you mean "clear"?'),
        ("- when: !steps.b\n### b\n- tool: screen", 4, "of type object, not true or false"),
        ('- when: steps.b.n\n### b\n- returns: {"properties": {"n": {"type": "number"}}}', 4, "compare it"),
        ("- waive: By hand\n- when: steps.gone", 5, "no such step"),
        ("- when: the tests pass", 4, "not valid CEL"),
        ("- when: '''" + "\\'" * 60, 4, "quotation mark open"),
        ("- when: output.ok", 4, 'reads "output"'),
        ("- when: b.ok\n### b", 4, "Write steps.b."),
        ("- when: steps.b-c.ok\n### b-c", 4, "steps['b-c']"),
        ("- when: size(steps) > 0", 4, "as a whole"),
        ("- when: answers.b\n### b\n- ask: Go?", 4, "Write steps.b."),
        ("- expect: len(output) > 0", 4, "no function len()"),
        ("- expect: steps.a.ok", 3, 'called "output"'),
        ("- ask: Go?\n## Questions\n- a: Really?", 6, "also awaits an answer"),
        ("## Questions\n- q: Really?\n  - blocks: b", 6, "no such step"),
        ("### acceptance\n## Acceptance\n- check: ls", 4, "Acceptance section"),
        ("## Assumptions\n- Up\n  - tool: reject\n  - expect: output", 6, "not a read tool"),
        ("## Assumptions\n- Up\n  - tool: look", 6, "expects nothing"),
        ("## Assumptions\n- Up\n  - expect: output", 6, "no tool"),
        ("## Assumptions\n- Up\n  - tool: look\n  - expect: steps.a", 7, "before any step runs"),
        ("- check: All tests pass.", 4, "is a sentence"),
        ("- check: make sure that it works", 4, "is a sentence"),
        ("- check: test that the page loads", 4, "is a sentence"),
        ("- check: ls the user's files", 4, "quotation mark"),
        ("- check: CI=1 pytset -q", 4, '"pytset"'),
        ("- check: ls && mypy . | grep x", 4, '"mypy"'),
        ("- check: ./verify.sh", 4, '"./verify.sh"'),
    ],
)
def test_each_fault_gives_one_error(body, line, words):
    [problem] = check(f"### a\n{body}")
    assert (problem.severity, problem.line) == ("error", line)
    assert words in str(problem)


@pytest.mark.parametrize(
    "body",
    [
        '- tool: offer\n- args: {"who": "Dr {{ steps.b.x[0] }}", "pay": "{{ steps.b.pay }}"}\n### b',
        "- tool: look\n- effect: once",
        "- tool: gone\n- check: gone\n- waive: Done by hand",
        "- role: planner\n- writes: src",
        "- ask: Go?\n- owner: Sam",
        "- expect: output.all(x, x.n > 0 && x.s != 'steps.z') && has(steps['b-c'].k)\n### b-c",
        "- check: make test",
        "- check: cd web && ./run",
        "- check: ! grep -q 'a; b' x 2>&1",
        '- check: test "$(wc -l < x)" = 3',
        "- check: for f in a b; do ls $f; done",
        r"- check: find . -exec ls {} \; -print",
        "- check: . env/bin/activate && tox",
        "- check: $PYTHON -m pytest",
        "- check: ./bin/new\n- writes: bin",
        "- check: tox\n- needs: b\n### b\n- run: pip install tox",
    ],
)
def test_sound_plans_pass(body):
    assert check(f"### a\n{body}") == []


def test_a_program_that_set_up_may_install_is_only_a_warning():
    [problem] = check("### a\n- check: tox\n- effort: 1m", warnings=True, setup=True)
    assert (problem.severity, problem.code) == ("warning", "missing-program")


def test_allow_covers_checks_assumptions_and_the_reviewer():
    found = check(
        "### a\n- tool: look\n- check: ls\n- accept: Fine\n### b\n- run: ls\n- probe: ls\n### c\n"
        "### d\n- ask: Go?\n"
        "### e\n- tool: reject\n## Assumptions\n- Up\n  - check: ls\n## Acceptance\n- check: ls",
        allow=["tool:l*", "ask"],
    )
    assert {problem.code for problem in found} == {"not-allowed"}
    assert [problem.line for problem in found] == [5, 6, 8, 10, 14, 17, 19]


@pytest.mark.parametrize(
    ("command", "step", "allow", "code"),
    [
        ("ls", "- tool: look\n- writes: a.txt", ["tool:*"], "not-allowed"),
        ("ls {{ steps.a.name }}", "- tool: look\n- writes: a.txt", ["*"], "not-resolved"),
        ("ls", "- tool: look", ["*"], "unused-check"),
    ],
)
def test_a_plans_own_check_is_held_to_what_any_check_is(command, step, allow, code):
    reading = read_text(f"# T\n- check: `{command}`\n## Steps\n### a\n{step}\n- effort: 1s", "p.md")
    found = validate(reading.plan, Catalogue(tools=TOOLS, allow=allow), reading.source)
    assert [(problem.line, problem.code) for problem in found] == [(2, code)]


def call(id, tool, who="x", more=""):
    return f'### {id}\n- tool: {tool}\n- args: {{"who": "{who}", "pay": 5}}\n{more}\n'


def test_a_policy_error_says_what_where_and_what_to_do():
    rule = Rule(tool="offer", after=["screen"], place="foreplan.toml:12")
    [problem] = check(call("s", "screen") + call("o", "offer"), rules=[rule])
    assert str(problem) == (
        'p.md:8: error: step "o" calls offer before screen\n'
        '  The policy at foreplan.toml:12 requires it. Add "needs: s" to the step.'
    )


AFTER = {"after": ["screen"], "same": ["who"]}
NEVER = {"never_after": ["reject"], "same": ["who"]}
ONE = {"max_calls": 1, "same": ["who"]}


@pytest.mark.parametrize(
    ("rule", "body", "refused"),
    [
        (AFTER, call("o", "offer", more="- needs: m") + "### m\n- needs: s\n" + call("s", "screen"), False),
        (AFTER, call("s", "screen", more="- waive: Trust me") + call("o", "offer", more="- needs: s"), True),
        (AFTER, call("s", "screen", "y") + call("o", "offer", more="- needs: s"), True),
        (AFTER, call("s", "screen") + call("o", "offer", "{{ steps.s }}"), False),
        (NEVER, call("r", "reject") + call("o", "offer", more="- after: r"), True),
        (NEVER, call("r", "reject", "y") + call("o", "offer", more="- needs: r"), False),
        (NEVER, call("r", "reject", more="- when: false") + call("o", "offer", more="- when: true"), False),
        (ONE, call("p", "offer") + call("o", "offer"), True),
        (ONE, call("p", "offer", "y") + call("o", "offer"), False),
        (ONE, call("p", "offer", more="- when: true") + call("o", "offer", more="- when: false"), False),
        ({"same": ["id"]}, call("o", "offer"), True),
        ({"require": "args.missing > 1"}, call("o", "offer"), True),
        ({"max_calls": 0}, call("o", "offer", more="- when: true"), True),
        ({"same": ["pay"]}, '### o\n- tool: offer\n- args: {"who": "x"}', True),
        ({"require": "after.screen.clear && args.pay < 5"}, call("o", "offer"), True),
        ({"require": "after.screen.clear && args.pay < 6"}, call("o", "offer"), False),
        (
            {"require": "has(args.who) && args.who == 'y'"},
            "### s\n" + call("o", "offer", "{{ steps.s }}"),
            False,
        ),
        ({"require": "args.pay > 1"}, '### o\n- tool: offer\n- args: {"who": "x"}', True),
    ],
)
def test_policy_before_approval(rule, body, refused):
    found = check(body, rules=[Rule(tool="offer", **rule)])
    assert [(problem.code, problem.step) for problem in found] == [("policy", "o")] * refused


def test_warnings():
    body = "### a\n- run: ls\n- writes: x\nSee ${{ steps.b }}.\n"
    body += "### b\n- tool: reject\n- effort: 1s\n- expect: output"
    body += "\n## Input validation\n- It works.\n## Risks\n## Context"
    found = check(body, warnings=True, in_git=False)
    assert {problem.severity for problem in found} == {"warning"}
    assert {(problem.code, problem.step) for problem in found} == {
        *((code, "a") for code in ("no-verification", "no-effort", "no-git", "not-resolved")),
        ("inert-section", None),
    }
    assert check(body, in_git=False) == []


def test_a_long_plan_gets_few_warnings():
    found = check("".join(f"### s{n}\n- run: nope{n}\n" for n in range(300)), warnings=True)
    assert len(found) == 8
    assert {problem.code for problem in found} == {
        "too-long",
        "no-verification",
        "no-effort",
        "missing-program",
    }
    assert "295 more like this" in str(found[-1])


def test_a_deep_chain_and_a_long_cycle_need_no_recursion():
    steps = [Step(id=f"s{n}", tool="reject", needs=[f"s{n + 1}"]) for n in range(5000)]
    catalogue = Catalogue(tools=TOOLS, rules=[Rule(tool="reject", after=["look"])])
    chain = Plan(title="T", steps=[*steps, Step(id="s5000", tool="look")])
    assert validate(chain, catalogue, warnings=False) == []
    loop = Plan(title="T", steps=[*steps, Step(id="s5000", tool="look", needs=["s0"])])
    assert [problem.code for problem in validate(loop, catalogue, warnings=False)] == ["cycle"]


def test_a_plain_tool_plan_loads_no_heavy_library():
    script = """
import sys
from foreplan.plan.catalogue import Catalogue, ToolSpec
from foreplan.plan.plan import Plan
from foreplan.plan.validate import validate
plan = Plan.from_markdown('# T\\n## Steps\\n### a\\n- tool: t\\n- args: {"n": 1}')
tool = ToolSpec(name="t", parameters={"type": "object", "properties": {"n": {"type": "integer"}}})
found = validate(plan, Catalogue(tools={"t": tool}), warnings=False)
print(found, {"jsonschema", "lark", "wcmatch"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[] set()\n"


@pytest.mark.parametrize(
    ("body", "severity", "words"),
    [
        ("- waive: no", "error", "keeps a step from running"),
        ('- when: "1 < 2"', "error", "all in quotes"),
        ("- writes: src/a.py src/b.py", "error", "read as one entry"),
        ("- writes: docs/v1.2 notes.md", "warning", "read as one entry"),
        ("- uses: `db, cache`", "error", "read as one entry"),
        ("## Phase 2\n### pay: Send the money", "error", 'move it under "## Steps"'),
        ("## Questions\nShould we pay?", "error", "start its line"),
    ],
)
def test_what_would_not_do_as_its_author_meant_is_reported(body, severity, words):
    plan = read_text(f"# T\n## Steps\n### a\n- effort: 1m\n- accept: Fine.\n{body}").require()
    [problem] = validate(plan, Catalogue())
    assert problem.severity == severity
    assert words in str(problem)


@pytest.mark.parametrize(
    ("ask", "ship", "warned"),
    [
        ("", "- run: ls\n- needs: ok", True),
        ("", "- run: ls\n- after: ok", True),
        ("- expect: output == true\n", "- run: ls\n- needs: ok", False),
        ("", "- run: ls\n- when: steps.ok", False),
        ("", '- run: ls\n- args: `{"OK": "{{ steps.ok }}"}`', False),
        ("", "- role: researcher\n- needs: ok", True),
        ("", "- run: ls", False),
        ('- returns: `{"const": true}`\n', "- run: ls\n- needs: ok", False),
        ("", "- run: ls\n- needs: ok\n## Acceptance\n- expect: steps.ok", False),
    ],
)
def test_an_ask_that_looks_like_a_gate_and_stops_nothing_is_flagged(ask, ship, warned):
    found = check(f"### ok\n- ask: Signed off?\n{ask}### ship\n{ship}\n", warnings=True)
    assert [problem.step for problem in found if problem.code == "unread-answer"] == ["ok"] * warned


@pytest.mark.parametrize(
    ("tool", "who", "when", "warned"),
    [
        ("offer", "a", "", True),
        ("offer", "b", "", False),
        ("screen", "a", "", False),
        ("offer", "a", "1 > 2", False),
    ],
)
def test_the_same_once_call_twice_is_flagged(tool, who, when, warned):
    call = f'- tool: {tool}\n- args: `{{"who": "%s"}}`\n'
    found = check(f"### a\n{call % 'a'}### b\n{call % who}{when and f'- when: {when}'}\n", warnings=True)
    assert [problem.step for problem in found if problem.code == "repeated-call"] == ["b"] * warned


def test_a_refusal_survives_a_process_pool():
    error = PlanError(check("### a\n- needs: gone\n"))
    copy = pickle.loads(pickle.dumps(error))
    assert (str(copy), copy.diagnostics) == (str(error), error.diagnostics)


@pytest.mark.parametrize(
    ("task", "errors"), [("Fix issue #12", 1), ("Write docs", 1), ("my tasks.md#Fix", 0)]
)
def test_a_task_is_a_place_in_a_list_and_not_instructions(task, errors):
    assert len(check(f"### a: Do it\n- task: {task}\n")) == errors


def test_effort_is_asked_for_only_where_it_could_change_the_order():
    chain = "### a\n- run: ls\n- check: ls\n### b\n- run: ls\n- check: ls\n- needs: a\n"
    assert check(chain, warnings=True) == []
    fork = chain + "### c\n- run: ls\n- check: ls\n- needs: a\n"
    assert {problem.code for problem in check(fork, warnings=True)} == {"no-effort"}
