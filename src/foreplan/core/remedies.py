"""What a person can do about a run. Every interface prints these remedies, and none makes up its own.

They follow from the one account of what an attempt did: it happened, it did not, or nobody knows. Where
Foreplan does not know, each remedy names the fact about the world under which it is right.
"""

from __future__ import annotations

import shlex
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Final, TypeAlias

from foreplan.core import cleanup, confirmation, prompts, readers, repeating, retrying, steering, undo
from foreplan.core import events as ev
from foreplan.core.node import Node
from foreplan.core.people import Prompt
from foreplan.core.state import Run
from foreplan.errors import ForeplanError
from foreplan.plan import conditions, kinds, policy
from foreplan.plan.inputs import run_flags
from foreplan.plan.words import command, listing, short

ACTED: Final = "if it acted"
DID_NOT: Final = "if it did not"
REVERSED: Final = "if the effect is gone"
STANDS: Final = "if the effect is still there"
COMPLETE: Final = "if its work is complete"
MENDED: Final = "if the cause is mended"
HARMLESS: Final = "if what has changed does not matter"
IN_PLACE: Final = "if all that it needs is in place"
TWICE: Final = "if the call is to be made twice"
SPARE: Final = "if nothing that they hold is still needed"


@dataclass(frozen=True, kw_only=True)
class Remedy:
    """A command for a person. Those with the same `about` and `step` answer the same `problem`."""

    about: str  # a prompt's kind, or: failure, undo, kept, cleanup, secret, expired, run
    step: str  # empty for the run as a whole
    problem: str
    command: str  # ready to paste, but for the words ANSWER and JSON
    when: str = ""  # it is right only under this fact
    does: str = ""

    @property
    def note(self) -> str:
        return ": ".join(filter(None, (self.when, self.does)))

    @property
    def verb(self) -> str:
        """The command's name."""
        return self.command.split()[1]

    @property
    def verdict(self) -> str:
        """What the command resolves its step as, if it does."""
        words = shlex.split(self.command)
        return words[4].removeprefix("--") if words[1] == "resolve" else ""

    @property
    def takes_output(self) -> bool:
        return self.command.endswith(" --output JSON")


Option: TypeAlias = tuple[str, str, str]  # a remedy's `command`, `when` and `does`


def of(
    run: Run, state: ev.RunState, live: bool, open: Sequence[Prompt], lapsed: Collection[Node]
) -> list[Remedy]:
    """For a run in this state, with these prompts open and these asks expired."""
    if state == "done":
        return []
    found = [remedy for prompt in open for remedy in prompted(run, prompt)]
    for node in lapsed:
        go_on = (command("resume", run.id), "", "the step fails, and can then be asked again")
        found += _group("expired", node.id, f"{node.id} has expired: {prompts.unanswered(node)}", go_on)
    for node in run.attention:
        if node.hold == "secret":
            go_on = (command("resume", run.id), "if the variable has its earlier value again", "")
            found += _group("secret", node.id, f"{node.id} needs a secret that has changed", go_on)
    # Trying a redo walks all that follows, which would be slow for each of many failures with one cause.
    first = next((it for it in run.nodes.values() if it.state == "failed" and _foregone(it)), None)
    settling = [remedy for node in run.nodes.values() for remedy in _unsettled(run, node, node is first)]
    found += settling
    if run.stop is None and not live:  # after a crash, a probe or a revision may yet settle these
        found = [remedy for remedy in found if not remedy.verdict]
    if state in ("cancelled", "undone", "failed"):
        found += _left_behind(run)
    if not live and (state in ("waiting", "interrupted") or (state != "cancelled" and settling)):
        found += _group("run", "", "", _onward(run, state))
    return found


def _onward(run: Run, state: ev.RunState) -> Option:
    """The command that continues the run. It is `retry` only where that can repeat no effect."""
    failed = retrying.failed(run) if state == "failed" else []
    unsettled = any(node.undo_unsettled for node in run.nodes.values()) if failed else False
    barred = any(_over_limit(it) or _forbidden(it) or _foregone(it) for it in failed)
    if failed and not (unsettled or barred) and all(map(retrying.harmless, failed)):
        return command("retry", run.id), "", "try again and go on"
    return command("resume", run.id), "", ""


def approval(prompt: Prompt) -> list[Remedy]:
    """For a plan, a revision or a child plan. A plan that has no run yet gives its file as `run`."""
    id, target = prompt.id, f"{prompt.run}/{prompt.id}" if prompt.id else prompt.run
    problem = {
        "plan": "The run awaits approval",
        "revision": f"A revision{f' of the plan of {id}' if id else ''} awaits approval",
        "child": f"The plan of {id} awaits approval",
    }[prompt.kind]
    flags = run_flags(prompt.environment, prompt.args) if prompt.kind == "plan" else []
    look = command("diff" if prompt.kind == "revision" else "show", target, *flags)
    approve = command("approve", target, *flags, "--digest", short(prompt.digest))
    return _group(prompt.kind, id, problem, (look, "", ""), (approve, "", ""))


def _group(about: str, step: str, problem: str, *options: Option) -> list[Remedy]:
    return [
        Remedy(about=about, step=step, problem=problem, command=text, when=when, does=does)
        for text, when, does in options
    ]


def prompted(run: Run, prompt: Prompt) -> list[Remedy]:
    kind, id = prompt.kind, prompt.id
    answer = ("answer", run.id, id)
    seen = (
        ("--digest", short(confirmation.digest(node, node.gate)))
        if (node := run.nodes.get(id)) and node.open_gate and node.gate
        else ()
    )
    match kind:
        case "confirm":
            stale = bool(node and node.gate and node.gate.opened.call)
            yes, no = (command(*answer, word, *seen) for word in ("--yes", "--no"))
            when = TWICE if repeating.SAME_CALL in prompt.text else HARMLESS * stale
            when = IN_PLACE if cleanup.TAKEN_DOWN in prompt.text else when
            behind = _catching_up(run, node, prompt.text) if node and when not in ("", TWICE) else ()
            options = [*behind, (yes, when, "")]
            return _group(kind, id, f"{id} awaits confirmation", *options, (no, "", ""))
        case "ask" | "question":
            reply = (command(*answer, "--text", "ANSWER", *seen), "", "or --yes, --no")
            return _group(kind, id, f"{id} awaits an answer", reply)
        case "doubt":
            return _doubt(run, run.nodes[id])
        case "output":
            give = (command("resolve", run.id, id, "--done", "--output", "JSON"), "", "JSON is what it gave")
            return _group(kind, id, f"The output of {id} is needed", give)
        case "base":
            waive = (command(*answer, "--text", "waive"), "", "the steps land without that check")
            retry = (command(*answer, "--text", "retry"), "", "the steps must make it pass")
            return _group(kind, id, prompt.text.partition("\n")[0], waive, retry)
        case "budget":
            return _group(kind, id, "The budget is spent", (command("resume", run.id), "if it is raised", ""))
    if node is not None and node.dialogue is not None and node.dialogue.request is not None:
        target, seen = f"{run.id}/{id}", ("--digest", short(prompt.digest))
        grant = (command("approve", target, *seen), "", "it goes on with them")
        refuse = (command("reject", target, "--why", "ANSWER", *seen), "", "it tries again without them")
        return _group(kind, id, f"{id} asks for more files", grant, refuse)
    return approval(prompt)


def _catching_up(run: Run, node: Node, concerns: str) -> Iterator[Option]:
    """For a step whose evidence or set-up is out of date: the repeatable work that would renew it."""
    from foreplan.core import evidence  # which loads half the scheduler

    reads = evidence.reads(node)
    work = [it for read in reads for it in read.edges.needs]
    work += cleanup.Teardowns(run).setups(node) if cleanup.TAKEN_DOWN in concerns else ()
    work = [it for it in work if it.action is not None and it.action.intent.effect == "idempotent"]
    return _redoing(run, work + reads * (evidence.OUTDATED in concerns))


def _redoing(run: Run, nodes: Iterable[Node], when: str = "") -> Iterator[Option]:
    """For each of these steps that can be redone."""
    for node in dict.fromkeys(nodes):
        events: list[ev.Event] = []
        with suppress(ForeplanError):
            steering.redo(run, events.append, node.id, "")  # records nothing
            signals = listing([it.name for it in events if isinstance(it, ev.SignalVoided)])
            does = "do it again, and all that follows it" + f", and wait anew for {signals}" * bool(signals)
            yield command("redo", run.id, node.id), when, does


def _doubt(run: Run, node: Node) -> list[Remedy]:
    assert node.doubt is not None
    id, about = node.id, node.doubt.about
    done, retry, failed = _verdicts(run, node)
    if about == "undo":
        return _group("doubt", id, f"The undo of {id} may or may not have acted", *_reversal(run, node))
    if about == "crashes":
        options = [(retry, MENDED, "try again"), (failed, "", "give up")]
        return _group("doubt", id, f"The process keeps dying in {id}", *options)
    if node.result.cause is not None:
        options = [
            (done, ACTED, "even in part"),
            (failed, DID_NOT, "nothing to take back"),
        ]
        return _group("doubt", id, f"{id} failed, and may have acted first", *options)
    options = [(done, ACTED, "go on"), (retry, DID_NOT, "try again"), (failed, DID_NOT, "give up")]
    if not (run.goes_on(node.stream) or node.step.always):
        options = [(done, ACTED, ""), (failed, DID_NOT, "")]
    problem = "failed, and may have acted first" if about == "failure" else "may or may not have acted"
    return _group("doubt", id, f"{id} {problem}", *options)


def _verdicts(run: Run, node: Node) -> tuple[str, str, str]:
    resolve = ("resolve", run.id, node.id)
    output = ("--output", "JSON") if steering.needs_output(run, node) else ()
    return command(*resolve, "--done", *output), command(*resolve, "--retry"), command(*resolve, "--failed")


def _reversal(run: Run, node: Node) -> list[Option]:
    done, retry, _ = _verdicts(run, node)
    return [(done, REVERSED, "go on"), (retry, STANDS, "run its undo again")]


def _unsettled(run: Run, node: Node, with_redo: bool) -> list[Remedy]:
    """For an undo or a step that has failed."""
    id = node.id
    if node.doubt is not None or (node.state != "failed" and not node.undo_unsettled):
        return []
    look = (command("log", run.id, id), "", "see why")
    if node.undo_unsettled:
        return _group("undo", id, f"The undo of {id} failed", look, *_reversal(run, node))
    if node.retired or node.kind.chore or node.excused or not (run.goes_on(node.stream) or node.step.always):
        return []
    if node.child is not None and node.child.rollback is not None:
        revise = (command("replan", run.id, "--why", f"{id} was rolled back"), "", "or edit the plan")
        return _group("failure", id, f"The plan of {id} was rolled back", look, revise)
    problem, options = _failure(run, node, with_redo)
    about, name = ("cleanup", f"The clean-up {id}") if node.step.always else ("failure", id)
    if over := listing([it.id for it in cleanup.done_after(run, node)]):
        problem += f". The clean-up {over} has run since: before a retry, set up again what that took down"
    return _group(about, id, f"{name} {problem}", look, *options)


def _failure(run: Run, node: Node, with_redo: bool) -> tuple[str, list[Option]]:
    action, (done, retry, _) = node.action, _verdicts(run, node)
    if _over_limit(node):
        return "is over a limit", [(retry, MENDED, "after an edit of the limit, or of the plan")]
    if _forbidden(node):  # nothing was called, so there is no work that could be complete
        return "is refused by a policy", [(retry, MENDED, "the policy judges it again")]
    if _foregone(node):
        sources = [it for it in readers.sources(node) if it.action is not None] if with_redo else []
        options = list(_redoing(run, sources, MENDED))
        options += [(retry, MENDED, "after an edit of the tool")] * (node.step.tool is not None)
        options += [(done, COMPLETE, "go on")] * (node.kind is not kinds.EACH)
        return "failed, and would fail again on the same values. Edit the plan", options
    if node.kind is kinds.EACH:  # with no list there is no work that could be complete
        return "failed", [(retry, "", "try again; or edit the plan")]
    if node.acted and node.receipt is not None and node.receipt.ok:
        return "acted, and then failed", [(retry, MENDED, "repeat only its checks")]
    if action is None or retrying.harmless(node):
        return "failed", [(retry, "", "try again; or edit the plan"), (done, COMPLETE, "go on")]
    if action.happened:
        return "failed after it had acted", [(done, COMPLETE, "go on"), (retry, REVERSED, "run it again")]
    problem = "failed, and may have acted first. If it got halfway, finish or reverse that by hand"
    return problem, [(retry, DID_NOT, "run it again"), (done, ACTED, "go on without running it")]


def _over_limit(node: Node) -> bool:
    """Whether the step failed on `max_items` or a policy's count, which a retry would only meet again."""
    if node.kind is kinds.EACH:
        return repeating.TOO_MANY in node.reason
    return node.result.cause == "refused" and policy.CALLED_BEFORE in node.reason


def _foregone(node: Node) -> bool:
    """Whether the step failed on an expression or a reference, of which a retry would see the same values."""
    if node.result.cause not in ("failed", "rejected"):
        return False
    if (value := node.step.value) is not None:
        return conditions.NOW not in value and not (node.step.check or node.step.accept or node.step.produces)
    return node.attempts.last is None and not (node.gate or node.wait or node.child)


def _forbidden(node: Node) -> bool:
    return node.result.cause == "refused" and node.reason.startswith(policy.THE_POLICY)


def _left_behind(run: Run) -> Iterator[Remedy]:
    """What a run that has wound down leaves in the world."""
    for node in cleanup.undone_work(run) if run.winding_down else ():
        if node.state == "pending":
            look = (command("show", run.id), "", "see what it does, and do that by hand")
            yield from _group("cleanup", node.id, f"The clean-up {node.id} was skipped", look)
    if run.undo is None:
        return
    found = undo.plan(run, run.root, run.undo.force)
    for node in found.unrecorded:
        look = (command("log", run.id, node.id), ACTED, "see what it did, and reverse that by hand")
        yield from _group("kept", node.id, f"{node.id} may have acted, and was not undone", look)
    if found.kept and not found.undone:
        kept, blockers = listing([it.node.id for it in found.kept]), listing([it.id for it in found.blockers])
        force = (command("undo", run.id, "--force"), SPARE, "undo them too")
        yield from _group(
            "kept", "", f"The effects of {kept} are kept, since {blockers} cannot be undone", force
        )
