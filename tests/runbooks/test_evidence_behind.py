"""Evidence is read again, though a step that looks at nothing stands between it and the `once` step."""

import pytest
from support.runs import go, plan, step

from foreplan import Project

VERIFY = step("verify", run="test ! -f late-rows", effect="read", retries=0)
ASK = step("ok", ask="Drop it?", needs=["verify"])
DROP = step("drop", run="touch dropped")
GATED = DROP | {"confirm": True}


@pytest.mark.parametrize("changed", [True, False])
@pytest.mark.parametrize(
    "steps",
    [
        [VERIFY, ASK, DROP | {"needs": ["ok"]}],
        [VERIFY, step("size", value="size(steps.verify)"), GATED | {"when": "steps.size == 0"}],
        [VERIFY, ASK, step("calm", wait="0.01s", needs=["ok"]), DROP | {"needs": ["calm"]}],
        [VERIFY | {"for_each": "['a', 'b']"}, GATED | {"when": "size(steps.verify) == 2"}],
    ],
)
def test_a_person_is_asked_only_if_it_no_longer_holds(tmp_path, steps, changed):
    project = Project(tmp_path)
    waiting = go(project, plan(*steps))
    if changed:
        (tmp_path / "late-rows").touch()
    project.answer(waiting.run, waiting.prompts[0].id, True)
    result = project.resume(waiting.run)
    assert (result.state, (tmp_path / "dropped").exists()) == ("waiting" if changed else "done", not changed)
    assert ["fails now" in prompt.text for prompt in result.prompts] == [True] * changed


DUE = step("due", run="cat due", effect="read")
GO = step("go", ask="Go on?", needs=["due"])
PAY = step("pay", run='echo "$SUM" >> paid', needs=["go"])
TOTAL = step("total", value="steps.due.map(it, it.sum).sum()")
OWED = '[{"id": "a", "sum": 1, "seen": 1}, {"id": "b", "sum": 2}]'


def after_a_wait(folder, steps, due):
    (folder / "due").write_text(OWED)
    project = Project(folder)
    run = go(project, plan(DUE, GO, *steps)).run
    (folder / "due").write_text(due)
    project.answer(run, "go", True)
    return project, project.resume(run)


@pytest.mark.parametrize("matters", [True, False])
@pytest.mark.parametrize(
    "steps",
    [
        [TOTAL, PAY | {"when": "steps.total == 3"}],
        [TOTAL, step("small", value="steps.total < 5"), PAY | {"when": "steps.small"}],
        [TOTAL | {"expect": ["output < 5"]}, PAY | {"needs": ["go", "total"]}],
        [TOTAL, PAY | {"args": {"SUM": "{{ steps.total }}"}}],
    ],
)
def test_a_value_follows_the_evidence(tmp_path, steps, matters):
    _, result = after_a_wait(
        tmp_path,
        steps,
        OWED.replace('"sum": 1' if matters else '"seen": 1', '"sum": 7' if matters else '"seen": 7'),
    )
    assert (result.state, (tmp_path / "paid").exists()) == ("waiting" if matters else "done", not matters)


def test_the_printed_remedy_pays_the_present_sum(tmp_path):
    steps = TOTAL, PAY | {"args": {"SUM": "{{ steps.total }}"}}
    project, result = after_a_wait(tmp_path, steps, '[{"id": "b", "sum": 2}]')
    assert result.remedies[0].command == f"foreplan redo {result.run} due"
    project.redo(result.run, "due")
    project.resume(result.run)
    project.answer(result.run, "go", True)
    assert (project.resume(result.run).state, (tmp_path / "paid").read_text()) == ("done", "2\n")


@pytest.mark.parametrize("due", ['[{"id": "b", "sum": 2}]', OWED.replace('"sum": 1', '"sum": 7')])
@pytest.mark.parametrize("source", ["steps.due", "steps.open"])
def test_an_item_that_has_left_its_list_or_changed_is_not_acted_on_unasked(tmp_path, due, source):
    each = PAY | {"for_each": source, "args": {"SUM": "{{ item.sum }}"}}
    _, result = after_a_wait(tmp_path, [step("open", value="steps.due.filter(it, it.sum > 0)"), each], due)
    assert ([it.id for it in result.prompts], (tmp_path / "paid").read_text()) == (["pay.a"], "2\n")


@pytest.mark.parametrize(
    "steps",
    [
        [PAY | {"when": "item.sum < 5"}],
        [step("small", value="item.sum < 5"), PAY | {"when": "steps.small"}],
    ],
)
def test_a_condition_on_an_item_sees_the_item_as_it_now_is(tmp_path, steps):
    each = [it | {"for_each": "steps.due"} for it in steps]
    each[-1]["args"] = {"SUM": "{{ item.id }}"}
    _, result = after_a_wait(tmp_path, each, OWED.replace('"sum": 1', '"sum": 7'))
    assert ([it.id for it in result.prompts], (tmp_path / "paid").read_text()) == (["pay.a"], "b\n")


@pytest.mark.parametrize(
    ("due", "state"),
    [
        (OWED.replace('"seen": 1', '"seen": 7'), "done"),
        (OWED.replace('"sum": 1', '"sum": 7'), "waiting"),
        ('[{"id": "b", "sum": 2}]', "waiting"),
        (OWED.replace("]", ', {"id": "c", "sum": 4}]'), "waiting"),
    ],
)
def test_a_sum_over_copies_follows_their_items(tmp_path, due, state):
    steps = (
        step("part", for_each="steps.due", value="item.sum"),
        step("total", value="steps.part.sum()"),
        PAY | {"args": {"SUM": "{{ steps.total }}"}},
    )
    assert after_a_wait(tmp_path, steps, due)[1].state == state
