"""A plan that would not do what it says is refused, and its harmless look-alikes are not."""

import pytest

from foreplan import ForeplanError, Plan, Project
from foreplan.plan import asks, inputs, misleading
from foreplan.plan.catalogue import Catalogue
from foreplan.plan.diff import compare
from foreplan.plan.plan import read_text
from foreplan.plan.validate import validate

CATALOGUE = Catalogue(has_program={"ls", "rm", "cat", "awk"}.__contains__)
HEAD = "# T\n## Inputs\n- env: Where.\n- user: Who.\n- old-table: Which.\n## Steps\n### a\n"
GIVEN = '- args: `{"ENV": "{{ inputs.env }}"}`'
ASSUMED = "- run: ls\n## Assumptions\n- idle: Nobody uses it.\n"


def errors(body):
    reading = read_text(HEAD + body, "p.md")
    return reading.diagnostics + validate(reading.plan, CATALOGUE, reading.source, warnings=False)


@pytest.mark.parametrize(
    ("code", "body"),
    [
        *(
            ("input-not-given", body)
            for body in (
                '- run: `rm "$env"`',
                "- run: `rm ${ENV:-staging}/table`",
                f"- run: `rm $OLD_TABLE`\n{GIVEN}",
                f"- run: `rm $env`\n{GIVEN}",
                "- run: `ls $user`",
                "- run: ls\n- undo: `rm $ENV`",
                "- run: ls\n- probe: `ls $ENV`",
                "- check: `ls $ENV`",
                f"{ASSUMED}  - check: `ls $ENV`",
                f"- run: ls\n{GIVEN}\n## Acceptance\n- check: `ls $(cat $ENV)`",
            )
        ),
        *(
            ("not-resolved", body)
            for body in (
                '- run: `echo "Dear {{ inputs.user }}"`',
                '- run: `echo "Pay ${{ inputs.user }}"`',
                "- run: `echo {{ inputs.usr }}`",
                "- run: `echo {{user}}`",
                "- run: ls\n- undo: `rm {{ steps.a.id }}`",
                "- writes: `{{ inputs.env }}/x`",
                "- uses: `db-{{ inputs.env }}`",
                "- ask: Wipe {{ inputs.env }}?",
                "- accept: It greets {{ inputs.user }}.",
                "\nWrite to {{ inputs.user }}.",
                f"{ASSUMED}  - check: `ls {{{{ inputs.env }}}}`",
                "## Acceptance\n- check: `ls {{ inputs.env }}`",
            )
        ),
        *(
            ("not-a-command", f"- run: ls\n- undo: {text}")
            for text in (
                "Cannot be undone",
                "irreversible",
                "no",
                "not possible",
                "none (it is final)",
                "TBD",
            )
        ),
        ("not-a-command", "- run: ls\n- undo: Restore from the backup."),
        ("not-a-command", "- run: Deploy the app"),
        ("not-a-command", "- run: `echo 'open`"),
        ("missing-program", "- run: ls\n- undo: restore from backup"),
        ("missing-program", "- run: ls\n- probe: `exists x`"),
        ("curly-quotes", "- run: `rm “my file”`"),
        ("inert-section", "## Phase 2\n### Issue a key"),
        ("inert-section", "## Later\n### 2. [ ] b"),
        ("inert-section", "## Acceptance criteria\n- It works."),
        ("inert-section", "## Open questions\n- Which region?"),
        ("inert-section", "## Asumptions\n- It is quiet."),
        ("misplaced-field", f"{ASSUMED}  - check: ls\n  - timeout: 5m"),
        ("misplaced-field", f"## Acceptance\n{GIVEN}\n- accept: Fine."),
        ("missing-field", f"{ASSUMED}  - else: hold"),
        ("bad-reference", '## Acceptance\n- args: `{"X": "{{ steps.z }}"}`\n- check: ls'),
        ("bad-arguments", f'{ASSUMED}  - check: ls\n  - args: `{{"a b": 1}}`'),
    ],
)
def test_it_is_an_error(code, body):
    [problem] = errors(body)
    assert (problem.code, problem.severity) == (code, "error") and problem.line > 6 and problem.remedy


@pytest.mark.parametrize(
    "body",
    [
        f"- run: `rm $ENV`\n- undo: `ls $ENV`\n- check: `ls $ENV`\n{GIVEN}",
        f"{ASSUMED}  - check: `ls $ENV`\n  {GIVEN}\n  - else: hold\n  - timeout: 5m",
        f"## Acceptance\n{GIVEN}\n- check: `ls $ENV`",
        "- run: `ls /home/$USER $HOME`",
        "- run: `for env in a b; do ls $env; done`",
        "- run: `awk '{print $env}'`",
        "- run: `ls --format '{{ .Name }}' '${{ steps.build.outputs.id }}'`",
        "\nIn the workflow, use ${{ inputs.env }} and {{ steps.other }}.",
        "- role: planner\n\nPass {{ inputs.env }} to each step.",
        "- run: `terraform apply`",
        "- run: ls\n- undo: `terraform destroy`\n- queue: ops",
        "- run: `echo 'He said “hi”'`",
        "## Context\n```\n### heading: in an example\n```\n### Background",
        "## Input validation\nBe strict.\n## Open questions\nNone.",
    ],
)
def test_it_is_not(body):
    assert errors(body) == []


@pytest.mark.parametrize("word", ["none", "None.", "n/a", "nothing", "`none`", "(none)"])
def test_none_is_no_undo_and_no_probe(word):
    body = f"- run: ls\n- undo: {word}\n- probe: {word}"
    plan = read_text(HEAD + body).require()
    assert errors(body) == []
    assert not CATALOGUE.can_undo(plan.steps[0]) and not CATALOGUE.can_probe(plan.steps[0])
    was = read_text(HEAD + "- run: ls\n- undo: rm x").require()
    assert compare(was, plan, CATALOGUE).risks == ['step "a" loses its undo']


def test_a_run_that_has_begun_goes_on_only_where_that_is_safe():
    def barred(body, over=()):
        return [not misleading.tolerable(error, over) for error in errors(body)]

    assert barred("## Phase 2\n### b: B") == barred("- run: rm $ENV", {"a"}) == [False]
    assert barred("- run: rm $ENV") == [True]


@pytest.mark.parametrize(
    ("field", "unread"),
    [
        ("", True),
        ('- returns: `{"type": "boolean"}`', True),
        ("- expect: true", False),
        ("- check: ls", True),
    ],
)
def test_an_ask_is_a_gate_unless_the_plan_judges_its_answer(field, unread):
    plan = read_text(f"{HEAD}- ask: Go?\n{field}\n### b\n- run: ls\n- needs: a").require()
    assert asks.unread(plan) == ({"a"} if unread else set())


FULL = """# T
## Inputs
- env: Where.
  - choices: staging, `eu, west`, none
- rate: How much.
  - type: number
  - default: 0.1
  - choices: 0.10, 5
## Assumptions
- timeout: It is set.
- idle: It is quiet.
  - check: `ls $ENV`
  - args: `{"ENV": "{{ inputs.env }}"}`
  - else: hold
  - timeout: 10m
## Steps
### a
- effort: 3h
### b
- effort: 3h
- timeout: 1m
### c
## Acceptance
- args: `{"ENV": "{{ inputs.env }}"}`
- check: `ls $ENV`
"""


def test_choices_holds_and_the_args_of_checks_survive_both_forms():
    plan = Plan.from_markdown(FULL)
    assert validate(plan, CATALOGUE, warnings=False) == []
    assert plan.inputs[0].choices == ("staging", "eu, west", "none")
    assert (
        Plan.from_markdown(plan.to_markdown()).digest == Plan.from_dict(plan.to_data()).digest == plan.digest
    )
    assert [part.deadline for part in (*plan.assumptions, *plan.steps)] == [3600, 600, 21600, 60, 3600]


def test_an_input_takes_only_its_choices():
    plan = Plan.from_markdown(FULL)
    assert inputs.bind(plan, {"env": "staging", "rate": "5.0"}) == {"env": "staging", "rate": 5}
    with pytest.raises(ForeplanError, match=r'(?s)"env" cannot be "prod": its choices are staging.*"rate"'):
        inputs.bind(plan, {"env": "prod", "rate": "2"})
    wrong = Plan.from_markdown(FULL.replace("default: 0.1", "default: 7"))
    assert "not among its choices" in str(*validate(wrong, CATALOGUE, warnings=False))


@pytest.mark.parametrize(
    ("old", "new", "risk"),
    [
        ("staging,", "staging, prod,", "may now take other values"),
        ("  - choices: 0.10, 5\n", "", "may now take other values"),
        (
            'Acceptance\n- args: `{"ENV": "{{ inputs.env }}"',
            'Acceptance\n- args: `{"ENV": "x"',
            "different args",
        ),
        ("  - else: hold\n  - timeout: 10m\n", "", "removed or changed"),
    ],
)
def test_a_revision_that_loosens_them_needs_a_person(old, new, risk):
    diff = compare(Plan.from_markdown(FULL), Plan.from_markdown(FULL.replace(old, new)), CATALOGUE)
    assert diff.guarded and [risk in text for text in diff.risks] == [True]


def test_a_change_of_digits_is_a_change():
    old, new = (Plan.from_markdown(HEAD + f'- run: ls\n- args: {{"V": {v}}}') for v in ("1.1", "1.10"))
    assert '+   {"V": 1.10}' in compare(old, new, CATALOGUE).lines()


@pytest.mark.parametrize(
    ("field", "answer", "ran"), [("", False, False), ("", True, True), ("- expect: true", False, True)]
)
def test_a_no_stops_the_steps_that_wait_for_it(tmp_path, field, answer, ran):
    plan = Plan.from_markdown(f"# T\n## Steps\n### a\n- ask: Go?\n{field}\n### b\n- run: touch b\n- needs: a")
    with Project(tmp_path) as project:
        project.approve(plan)
        project.run(plan, id="r")
        project.answer("r", "a", answer)
        assert project.resume("r").state == ("done" if ran else "failed")
    assert (tmp_path / "b").exists() == ran


def test_a_revision_is_not_refused_for_what_it_cannot_change():
    old = read_text(HEAD + "- run: rm $ENV\n## Phase 2\n### b: B").require()
    found = validate(old, CATALOGUE, warnings=False)
    assert [misleading.inherited(error, old, old, {"a"}) for error in found] == [True, True]
    other = old.model_copy(update={"sections": ()})
    assert [misleading.inherited(error, other, old, ()) for error in found] == [False, False]
