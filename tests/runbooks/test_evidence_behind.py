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
