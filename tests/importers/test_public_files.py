"""Task lists from public repositories, held to the counts in their manifest."""

import json
import re
from itertools import product

import pytest
from support.imported import assert_sound

from foreplan.core.config import Config
from foreplan.core.simulation import predict
from foreplan.importers import convert, detect, mark_done
from foreplan.importers.reading import read
from foreplan.importers.tasks import walk

FORMATS = {
    "speckit": "Spec Kit",
    "taskmaster": "Task Master",
    "taskmaster-irregular": "Task Master",
    "ralph": "Ralph",
    "kiro": "Kiro",
    "beads": "beads",
    "openspec": "OpenSpec",
    "freeform": "Markdown",
}
TASKS = {
    "kiro/gotalab__cc-sdd.md": 8,  # its parents are headings, which the manifest does not count
    "beads/UoGSoE__wcap.jsonl": 9,  # the manifest counts a tombstone
}
# Edges in closing prose, which the manifest does not count, and dangling ones, which it does.
MORE_EDGES = {
    "speckit/2222-42__AiCoPhilosopher.md": 8,
    "speckit/smart-mcp-proxy__mcpproxy-go.md": 6,
    "speckit/7474__shumilog.md": 501,
    "freeform/FelipeLohan__nestjs-arch-explorer.md": 3,
    "taskmaster/Atemndobs__liladot.json": -4,
}


@pytest.fixture(params=range(29))
def sample(request, shared_data):
    entry = json.loads((shared_data / "plans/manifest.json").read_text())["files"][request.param]
    return entry, (shared_data / "plans" / entry["file"]).read_text(encoding="utf-8")


def test_format_and_counts_match_the_manifest(sample):
    entry, text = sample
    steps = convert(text, "file").plan.steps
    assert detect(text, "file") == FORMATS[entry["file"].split("/")[0]]
    assert len(steps) == TASKS.get(entry["file"], entry["tasks"])
    assert sum(bool(step.waive) for step in steps) == entry["done_tasks"]
    source = read(text, "file")
    subtasks = list(walk(child for task in source.tasks for child in task.children))
    assert len(subtasks) == entry["subtasks"]
    assert sum(bool(task.finished) for task in subtasks) == entry["done_subtasks"]
    edges = {(task, need) for task in walk(source.tasks) for need, _ in task.needs}
    assert len(edges) == entry["written_edges"] + MORE_EDGES.get(entry["file"], 0)


@pytest.mark.parametrize("subtasks", [False, True])
def test_the_plan_is_sound_and_keeps_every_edge(sample, subtasks):
    _, text = sample
    plan = convert(text, "file", subtasks=subtasks).plan
    assert_sound(plan)
    tops = read(text, "file").tasks
    tasks = [leaf for top in tops for leaf in top.leaves()] if subtasks else tops
    step_of = {part: step for task, step in zip(tasks, plan.steps, strict=True) for part in walk([task])}
    for task in walk(tops):
        for need, _ in task.needs:
            for later, earlier in product(task.leaves(), need.leaves()):
                assert step_of[earlier].id in (step_of[later].id, *step_of[later].needs)


@pytest.mark.parametrize("subtasks", [False, True])
def test_no_word_of_a_task_is_dropped(sample, subtasks):
    entry, text = sample
    kept = convert(text, "file", subtasks=subtasks).plan.to_markdown().lower()
    if not entry["file"].endswith(".md"):
        live = "\n".join(line for line in text.split("\n") if '"tombstone"' not in line)
        fields = "title|details|testStrategy|notes|design|acceptance_criteria|description"
        live = re.sub(r'"metadata": \{[^}]*\}', "", live)
        text = " ".join(map(json.loads, re.findall(rf'"(?:{fields})": ?("(?:[^"\\]|\\.)*")', live)))
    words = re.compile(r"[^\W\d_]{3,}")
    assert set(words.findall(text.lower())) - set(words.findall(kept)) == set()


def test_a_mark_finishes_its_task_and_no_other(sample):
    _, text = sample
    before = convert(text, "file").plan.steps
    for step in [step for step in before if not step.waive][-1:]:
        after = convert(mark_done(text, "file", step.task.rpartition("#")[2]), "file").plan.steps
        assert [new.id for old, new in zip(before, after, strict=True) if old.waive != new.waive] == [step.id]


def test_no_step_waits_for_anything_but_its_edges_and_a_lane(sample):
    plan = convert(sample[1], "file").plan
    spans = predict(plan, Config(lanes=len(plan.steps))).spans
    for step in plan.steps:
        if not step.waive:
            assert spans[step.id][0] == max((spans[id][1] for id in step.needs if id in spans), default=0)
