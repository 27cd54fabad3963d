"""The random worlds of `test_properties.py`, with steps that compute, repeat, may fail and wait."""

from collections import Counter
from contextlib import suppress

from core.test_properties import OVER, World

from foreplan.core import events as ev
from foreplan.core import waiting
from foreplan.core.graph import ancestors
from foreplan.errors import ForeplanError

LISTS = {"['a', 'b', 'c']": "abc", "['b', 'a']": "ba", "[]": ""}


def meant(node, id):
    """The nodes that a step's id stands for, worked out from the plan and the copies' names."""
    written = {step.id: step for step in node.stream.plan.steps}
    if id not in written:  # a copy that had started keeps its step through a revision
        return []
    head, items = node.stream.nodes[id], written[id].for_each
    if items is not None and items == node.step.for_each and node.item:
        return [head.copies[node.id.rpartition(".")[2]]]
    return [head]


class ListWorld(World):
    def __init__(self, seed):
        self.signalled, self.begun, self.seen = {}, {}, set()
        super().__init__(seed)

    def step(self, earlier, depth):
        r, step = self.random, super().step(earlier, depth)
        if r.random() < 0.25:
            step = {name: step[name] for name in ("id", "needs", "after", "when", "always") if name in step}
            step |= r.choice([{"value": "1"}, {"wait": r.choice([1, 5, 900]), "signal": step["id"]}])
        if r.random() < 0.6 and (depth == 0 or "role" not in step):
            step["for_each"] = r.choices(list(LISTS), [6, 2, 1])[0]
            if "tool" in step and r.random() < 0.9:
                step["args"] = {"to": "{{ item }}"}
            if "signal" in step:
                step["signal"] += "-{{ item }}"
        if r.random() < 0.3 and "role" not in step:
            step["optional"] = True
        return step

    def emit(self, event):
        node = self.run.nodes.get(getattr(event, "step", None))
        if isinstance(event, ev.Listed):
            assert node.copies is None and event.keys == list(LISTS[node.step.for_each])
        if isinstance(event, ev.WaitBegan):
            self.check_edges(node)
        if isinstance(event, ev.Produced) and node.wait is not None:
            heard = self.signalled.get(node.wait.signal, float("inf")) <= node.wait.until
            assert event.output["timed_out"] is not heard and (heard or self.now >= node.wait.until)
            self.seen.add("a signal" if heard else "a timeout")
        if isinstance(event, ev.StepEnded) and event.excused:
            assert node.step.optional and event.cause != "refused"
            assert (
                not any(count for (id, _), count in self.effects.items() if id == node.id)
                or node.result.round
            )
            self.seen.add("an excuse")
        if isinstance(event, ev.StepEnded) and event.state == "done" and node.copies is not None:
            assert all(copy.state in OVER or copy.excused for copy in node.copies.values())
        if isinstance(event, ev.StepEnded) and event.state == "undone" and node.item:
            self.seen.add("an undone copy")
        started = (
            {it: it.step for it in self.run.steps() if it.item and it.locked}
            if type(event) is ev.VersionAdopted
            else {}
        )
        if isinstance(event, ev.StepReopened):  # also what followed from an optional step that is retried
            self.finished.discard(event.step)
            self.landed.discard(event.step)
            self.record(event)
        else:
            super().emit(event)
        assert all(copy.step == step for copy, step in started.items())
        if started:
            self.seen.add("a revision among copies")

    def check_edges(self, node):
        for id in node.step.needs:
            assert all(other.state in ("done", "waived") for other in meant(node, id))
        for id in node.step.after:
            for other in meant(node, id):
                gave_up = other.state == "failed" or other.hold == "stuck"
                assert other.state in OVER or other.excused or (node.step.always and gave_up)

    def check_start(self, node):
        step = node.step
        assert (step.for_each is None) == (node.item is None)
        assert node.id not in self.finished and node.attempts.running is None and not node.attempts.alive
        assert step.waive is None and step.when is None
        assert not self.run.cancel or (self.run.undo and node.attempts.count) or step.always
        assert not step.confirm or node.gate.reply.value is True
        self.check_edges(node)
        if node.item and step.tool in ("send", "pay") and not step.args:
            twins = [
                it for it in node.head.copies.values() if it is not node and it.action and it.action.happened
            ]
            assert not twins or node.gate.reply.value is True

    def check_undo(self, node):
        receipts = list(self.run.receipts)  # a revision may put a new step before one that has acted
        for receipt in receipts[receipts.index(node.receipt) :]:
            if node in ancestors(receipt.node) and receipt.stands and not receipt.step.always:
                assert receipt is not receipt.node.receipt, "it is undone before what depended on it"

    def check_limits(self):
        super().check_limits()
        for node in self.run.steps():
            if node.hold == "wait" and self.random.random() < 0.1:
                with suppress(ForeplanError):
                    waiting.signal(self.run, self.emit, node.wait.signal, 1, "me", self.now)
                    self.signalled.setdefault(node.wait.signal, self.now)
                self.dispatcher.decide_alone(self.now)
                self.jobs += self.scheduler.launch
                self.scheduler.launch.clear()


def check(seed):
    world = ListWorld(seed)
    end, run = world.play(), world.run
    assert end.state in ("done", "failed", "cancelled", "undone"), end
    assert world.pool.free == world.config.lanes
    receipts = {(it.node.id, it.intent.key) for it in run.receipts if it.intent.effect == "once"}
    assert receipts == set(+world.effects)
    if end.state == "done":
        assert all(node.state in OVER or node.excused for node in run.steps())
        for node in run.steps():
            if node.step.for_each and node.item is None and node.state == "done":
                outputs = [run.nodes[f"{node.id}.{key}"] for key in LISTS[node.step.for_each]]
                assert node.result.output == [
                    it.result.output if it.state == "done" else None for it in outputs
                ]
    if not world.trouble:
        assert end.state == "done"
    return {end.state, *world.seen}


def test_copies_keep_to_their_items_and_no_effect_is_repeated_lost_or_excused():
    seen = Counter()
    for seed in range(500):
        try:
            seen.update(check(seed))
        except Exception as error:
            raise AssertionError(f"seed {seed}") from error
    assert len(seen) == 9, seen
