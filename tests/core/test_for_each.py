from functools import partial

import pytest
from support.by_hand import TOOLS, ByHand

from foreplan.core import copies, prompts, proposals, remedies, retrying, revisions, steering
from foreplan.core import events as ev
from foreplan.core.repeating import keys_of
from foreplan.errors import ForeplanError
from foreplan.plan.catalogue import Catalogue, Rule
from foreplan.plan.plan import Plan

ALL = {"id": "all", "tool": "look"}
TO = {"to": "{{ item }}"}


def each(id, tool="pay", **fields):
    return {"id": id, "for_each": "steps.all", "tool": tool, "args": TO, **fields}


def listed(*steps, items=("a", "b"), **options):
    it = ByHand(ALL, *steps, **options)
    it.finish("all", output=list(items))
    return it


def states(it):
    return {node.id: node.state for node in it.run.steps()}


def revised(it, *steps):
    return Plan.from_dict(it.plan.to_dict() | {"steps": [ALL, *steps]})


def refusals(it, *steps):
    return [
        found.message
        for found in revisions.problems(it.run, it.run.root, revised(it, *steps), it.facts.catalogue)
    ]


def adopt(it, *steps):
    run = it.run
    digest = proposals.keep(run, revised(it, *steps))
    it.facts.pins[digest] = {}
    proposal = ev.VersionProposed(digest=digest, base=run.root.digest, cause="edit", edited=True)
    proposals.propose(run, it.emit, proposal)
    proposals.approve(run, it.emit, proposal, "me", {}, record=0)
    it.decide()
    assert run.root.digest == digest


def test_each_item_has_its_own_call_key_and_receipt_and_the_outputs_keep_the_items_order():
    it = listed(each("pay"), {"id": "paid", "value": "steps.pay"})
    assert [job.intent.args for job in it.jobs.values()] == [{"to": "a"}, {"to": "b"}]
    it.finish("pay.b", output=2)
    it.finish("pay.a", output=1)
    assert it.step("paid").output == [1, 2] and it.ending == "done"
    assert len({receipt.intent.key for receipt in it.run.receipts}) == 2


def test_one_item_never_waits_for_another():
    mail = each("mail", "mail", args={"paid": "{{ steps.pay }}"}) | {"for_each": " steps . all"}
    it = listed(each("pay"), mail)
    it.finish("pay.b", output=2)
    assert it.running == {"pay.a": "act", "mail.b": "act"}
    assert it.jobs["mail.b"].intent.args == {"paid": 2}


def test_a_copy_waits_for_a_step_outside_its_group():
    it = listed({"id": "open", "tool": "look"}, each("look", "look"), each("pay", needs=["open"]))
    assert set(it.running) == {"open", "look.a", "look.b"}
    it.finish("open")
    assert {"pay.a", "pay.b"} <= set(it.running)


def test_the_list_is_journalled_once_and_outlasts_the_process():
    it = listed(each("look", "look"), each("pay", after=["look"]))
    it.finish("look.a")
    before = states(it)
    it.resume()
    assert states(it) == before
    assert [event.items for event in it.events if type(event) is ev.Listed] == [["a", "b"]]


def test_keys_belong_to_items_and_not_to_positions():
    items = [
        "a",
        "A",
        "x/y.py",
        {"id": 7, "n": 1},
        {"id": 7, "n": 2},
        {"order_id": "W1"},
        [1],
        None,
        "é" * 99,
    ]
    keys = keys_of(items)
    assert keys_of(items[::-1]) == keys[::-1]
    assert len({key.casefold() for key in keys}) == len(items) and "W1" in keys
    assert not any("/" in key or len(key) > 50 for key in keys)
    first, second = (listed(each("pay"), items=order).jobs["pay.a"].intent.key for order in ("ab", "cba"))
    assert first == second


def test_a_gate_belongs_to_its_item():
    it = listed(each("pay", confirm=True))
    assert it.prompts == [("confirm", "pay.a"), ("confirm", "pay.b")]
    it.answer("pay.b", True)
    assert it.running == {"pay.b": "act"} and it.prompts == [("confirm", "pay.a")]


def test_a_person_or_an_agent_is_shown_the_item():
    it = listed({"id": "ok", "for_each": "steps.all", "ask": "Fine?"}, {"id": "fix", "for_each": "steps.all"})
    assert it.run.nodes["ok.a"].gate.opened.args == {"item": "a"}
    assert it.jobs["fix.b"].intent.args == {"item": "b"}


def test_an_empty_list_is_done():
    it = listed(
        each("pay"), each("mail", "mail", needs=["pay"]), {"id": "n", "value": "steps.mail"}, items=[]
    )
    assert it.step("n").output == [] and it.ending == "done"


@pytest.mark.parametrize(("limits", "count"), [((None, None), 101), ((2, 2), 3), ((5, 2), 3)])
def test_with_too_many_items_no_copy_starts(limits, count):
    steps = each("pay", max_items=limits[0]), each("mail", "mail", needs=["pay"], max_items=limits[1])
    it = listed(*steps, items=range(count))
    assert it.ending == "failed" and f"gives {count} items" in it.step("pay").reason
    assert list(states(it)) == ["all", "pay", "mail"]
    with pytest.raises(ForeplanError, match="no list of items"):
        steering.resolve(it.run, it.emit, "pay", "done", "me", [])
    adopt(it, *(step | {"max_items": count} for step in steps))
    assert len(it.running) == min(count, 4)


@pytest.mark.parametrize("output", [{"a": 1}, "ab", None])
def test_what_is_not_a_list_fails_the_step(output):
    it = ByHand(ALL, each("pay", optional=True))
    it.finish("all", output=output)
    assert it.ending == "failed" and "needs a list" in it.step("pay").reason


def test_a_skipped_or_failed_copy_is_null_and_does_not_skip_the_reader():
    it = listed(
        each("pay", when="item != 'a'", optional=True), {"id": "paid", "value": "steps.pay"}, items="abc"
    )
    it.finish("pay.b", "failed")
    it.finish("pay.c", output=3)
    assert it.step("paid").output == [None, None, 3] and it.ending == "done"


def test_a_failed_copy_stops_the_reader_but_a_clean_up_sees_the_others():
    tidy = {"id": "tidy", "value": "steps.pay", "after": ["pay"], "always": True}
    it = listed(each("pay"), {"id": "paid", "value": "steps.pay"}, tidy)
    it.finish("pay.a", "failed")
    it.finish("pay.b", output=2)
    assert (it.step("paid").state, it.step("tidy").output, it.ending) == ("pending", [None, 2], "failed")


@pytest.mark.parametrize("edge", [{}, {"after": ["all"]}])
def test_a_for_each_over_a_skipped_step_is_skipped(edge):
    it = ByHand(ALL | {"when": "false"}, each("pay", **edge), each("mail", "mail", needs=["pay"]))
    assert set(states(it).values()) == {"skipped"}


def test_retrying_one_copy_reopens_only_its_chain():
    it = listed(each("pay"), each("mail", "mail", needs=["pay"]), items="abc")
    it.finish("pay.a", "failed")
    it.finish("pay.b", "failed")
    it.finish("pay.c")
    it.finish("mail.c")
    steering.resolve(it.run, it.emit, "pay.a", "retry", "me")
    it.decide()
    it.finish("pay.a")
    assert it.running == {"mail.a": "act"}
    assert (it.run.nodes["mail.b"].hold, it.step("mail.c").state) == ("stuck", "done")


def test_a_whole_step_has_failed_only_while_one_of_its_listed_copies_has():
    it = listed(each("look", "look"))
    whole = partial(copies.has_failed, it.run.nodes["all"], "look")
    it.finish("look.a", "failed", reason="no")
    assert whole()
    steering.resolve(it.run, it.emit, "look.a", "retry", "me")
    assert not whole()
    it.decide()
    it.finish("look.a", "failed", reason="no")
    it.finish("look.b")
    assert whole()
    steering.redo(it.run, it.emit, "all", "me")
    it.decide()
    it.finish("all", output=["b"])
    assert not whole()


def test_redoing_one_copy_leaves_the_others_and_redoing_the_source_makes_the_list_again():
    it = listed(each("look", "look"), each("pay", needs=["look"], confirm=True))
    it.finish("look.a")
    it.finish("look.b")
    steering.redo(it.run, it.emit, "look.a", "me")
    it.decide()
    assert it.running == {"look.a": "act"} and it.prompts == [("confirm", "pay.b")]
    it.finish("look.a")
    steering.redo(it.run, it.emit, "all", "me")
    it.decide()
    assert it.running == {"all": "act"} and it.prompts == []
    it.finish("all", output=["c", "b"])
    assert set(it.running) == {"look.c", "look.b"} and "pay.a" not in states(it)


@pytest.mark.parametrize("items", [["a", "a"], [{"to": "x", "n": 1}, {"to": "X", "n": 2}]])
def test_two_copies_with_the_same_once_call_are_put_to_a_person(items):
    args = TO if items[0] == "a" else {"to": "{{ item.to }}"}
    it = listed(each("mail", "mail", args=args), items=items)
    [first], [(kind, second)] = it.running, it.prompts
    assert kind == "confirm" and first in it.run.nodes[second].gate.opened.concern
    it.finish(first)
    it.resume()
    assert it.running == {}
    it.answer(second, True)
    it.finish(second, output=[{"output": items}])  # after a gate, what it rests on is read again
    assert it.running == {second: "act"}


def test_equal_reads_need_nobody():
    assert len(listed(each("look", "look"), items="aa").running) == 2


def test_an_item_narrows_its_copys_writes_and_cannot_widen_them():
    items = [
        {"id": "a", "writes": "src/a.py"},
        {"id": "b", "writes": ["src/b/**"]},
        {"id": "c", "writes": "ci.yml"},
    ]
    items += [{"id": "d", "writes": "src/../ci.yml"}, {"id": "e", "writes": 3}]
    it = listed(
        {"id": "fix", "title": "Fix {{ item.id }}", "for_each": "steps.all", "writes": ["src/**"]},
        items=items,
    )
    assert {id: job.node.writes for id, job in it.jobs.items()} == {
        "fix.a": ("src/a.py",),
        "fix.b": ("src/b/**",),
    }
    assert [it.run.nodes[f"fix.{key}"].result.cause for key in "cde"] == ["refused"] * 3
    assert it.step("fix.a").title == "Fix a"


def screened(rule, pay):
    it = ByHand(ALL, each("look", "mail", when="item == 'a'"), {"id": "both", "value": "steps.look"}, pay)
    it.facts.catalogue = Catalogue(tools=TOOLS, rules=[rule])
    it.finish("all", output=["a", "b"])
    it.finish("look.a")
    return set(it.running)


def test_a_policy_is_met_only_by_the_paired_copy_or_the_one_that_same_names():
    rule = Rule(tool="pay", after=("mail",))
    same = Rule(tool="pay", after=("mail",), same=("to",))
    paired = each("pay", after=["look", "both"])
    other = each("pay", after=["both"]) | {"for_each": "['b', 'a']"}
    plain = {"id": "pay", "tool": "pay", "args": {"to": "a"}, "after": ["look"]}
    assert screened(rule, paired) == screened(same, paired) == screened(same, other) == {"pay.a"}
    assert screened(rule, other) == screened(rule, plain) == set()
    assert screened(same, plain) == {"pay"}


def test_a_rollback_undoes_each_copy_that_acted():
    it = listed(each("pay"), items="abc", on_failure="undo")
    it.finish("pay.c")
    it.finish("pay.a")
    it.finish("pay.b", "failed")
    for id in ("pay.a", "pay.c"):
        assert it.running == {id: "undo"}
        it.finish(id)
    assert it.ending == "undone"


def test_once_a_copy_has_started_no_revision_changes_the_list():
    it = listed(each("pay", confirm=True))
    other = each("pay") | {"for_each": "['z']"}
    assert refusals(it, other) == refusals(it) == []
    it.answer("pay.a", True)
    assert "its for_each cannot change" in refusals(it, other)[0]
    assert "cannot be removed" in refusals(it)[0]
    assert "beyond its limit" in refusals(it, each("pay", max_items=1))[0]


def test_a_revision_changes_only_the_copies_that_have_not_acted_and_pairs_a_new_step():
    it = listed(each("pay"), items="abc")
    it.finish("pay.a")
    it.finish("pay.b", "failed")
    adopt(it, each("pay", args={"who": "{{ item }}"}), each("mail", "mail", needs=["pay"]))
    calls = {id: job.intent.args for id, job in it.jobs.items()}
    assert calls == {"pay.b": {"who": "b"}, "pay.c": {"to": "c"}, "mail.a": {"to": "a"}}
    assert it.run.nodes["pay.a"].step.args == it.run.nodes["pay.c"].step.args == TO
    assert sum(type(event) is ev.Listed for event in it.events) == 1


def test_the_planner_is_asked_about_the_copy_and_may_change_its_step():
    it = ByHand(ALL, each("pay"), on_failure="replan")
    it.facts.planner = True
    it.finish("all", output=["a", "b"])
    it.finish("pay.a", "failed")
    [request] = it.run.root.requests
    assert request.subject == "pay.a" and revisions.affected(it.run.root, [request]) == ["pay"]


def test_a_broken_assumption_holds_copies_that_a_paired_step_has_made():
    broken = [{"text": "so", "check": ["true"], "affects": ["pay"], "else": "fail"}]
    it = ByHand(ALL, each("look", "look"), each("pay"), assumptions=broken)
    it.finish("(recheck)", output=["no"])
    it.finish("all", output=["a"])
    assert it.running == {"look.a": "act"} and it.run.nodes["pay.a"].hold == "stuck"


def test_without_for_each_an_item_in_braces_stays_text():
    it = ByHand({"id": "play", "tool": "look", "args": {"a": "{{ item }}", "b": "x {{ item.name }}"}})
    assert it.jobs["play"].intent.args == {"a": "{{ item }}", "b": "x {{ item.name }}"}


def test_retrying_a_step_retries_its_failed_copies():
    it = listed(each("pay"), items="abc")
    it.finish("pay.a", "failed")
    it.finish("pay.b")
    it.finish("pay.c", "failed")
    retrying.retry(it.run, it.emit, "pay", "me")
    it.decide()
    assert set(it.running) == {"pay.a", "pay.c"}


def test_a_list_that_is_too_long_gets_no_remedy_that_would_be_refused():
    it = listed(each("pay", max_items=1))
    assert {remedy.verdict for remedy in remedies.of(it.run, "failed", True, [], [])} == {"", "retry"}


def test_a_yes_to_a_repeated_call_says_that_it_repeats():
    it = listed(each("pay"), items="aa")
    yes, _ = (remedy for remedy in remedies.of(it.run, "waiting", True, prompts.open(it.run), []))
    assert yes.when == "if the call is to be made twice"


def test_a_copy_that_may_have_acted_is_retried_only_by_its_own_name():
    it = listed({"id": "pay", "for_each": "steps.all", "run": "./pay $to", "args": TO}, items="a")
    it.finish("pay.a", "exited")
    with pytest.raises(ForeplanError, match=r"may have acted(.|\n)*retry \S+ pay\.a"):
        retrying.retry(it.run, it.emit, "pay", "me")
