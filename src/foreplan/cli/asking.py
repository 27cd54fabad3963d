"""Putting prompts to the person at the terminal, one at a time, while the lanes go on."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace

from foreplan import Decision, Document, Project, Prompt, Remedy
from foreplan.cli import bulk, plans, results
from foreplan.cli.layout import hanging
from foreplan.cli.output import Line, Piece
from foreplan.cli.progress import Progress
from foreplan.cli.screen import Screen
from foreplan.errors import ForeplanError
from foreplan.plan import values
from foreplan.plan.approvers import Restriction
from foreplan.plan.model import Json
from foreplan.plan.words import BOOLEANS
from foreplan.views.gates import written_id
from foreplan.views.remedies import settling
from foreplan.views.review import Review
from foreplan.views.wording import command, literal, shortened

LONGEST_PROMPT = 16  # lines


class Asker:
    """An `Approver`. No reply is ever a default: Enter alone asks again."""

    def __init__(self, project: Project, screen: Screen, progress: Progress) -> None:
        self._project, self._screen, self._progress = project, screen, progress
        self.document: Document | None = None  # the plan being run, so that it is shown with its file
        self.inputs: Mapping[str, Json] | None = None  # of its run, if there is only one
        self.new_plans: bool | None = None  # True approves them unseen, and False leaves them unasked
        self._turn = asyncio.Lock()
        self._said: dict[tuple[str | None, str], Decision | None] = {}

    async def decide(self, prompt: Prompt) -> Decision | None:
        allowed = Restriction(prompt.approvers, prompt.barred)
        if allowed and not allowed.admits(self._project.identity()):
            return None
        if prompt.kind == "plan" and self.new_plans is not None and not self._begun(prompt):
            return self._decision(True) if self.new_plans else None
        if not self._screen.attended:
            return None
        async with self._turn:
            if prompt.kind != "plan":
                return await self._put(prompt)
            key = (prompt.digest, prompt.text)  # the runs of a batch all ask the same
            if key not in self._said:
                self._said[key] = await self._put(prompt)
            return self._said[key]

    def _begun(self, prompt: Prompt) -> bool:
        return self._project.lookup(prompt.run) is not None

    def _decision(self, value: bool | str, why: str = "") -> Decision:
        return Decision(value, self._project.user(), why)

    async def _put(self, prompt: Prompt) -> Decision | None:
        screen = self._screen
        where = prompt.run if len(self._progress.seen) > 1 else ""
        if prompt.kind == "plan" and not self._begun(prompt):
            return await self.weigh(self._document(prompt), env=prompt.environment)
        run = self._project.watch(prompt.run)
        if not (remedies := settling(prompt, run.status().remedies)):  # it was settled elsewhere meanwhile
            return None
        grounds = results.evidence(run.gate(prompt.id)) if prompt.kind in ("confirm", "ask") else []
        screen.show(about := [[], *results.describe(remedies[0], prompt, where), *grounds])
        if prompt.kind in ("plan", "revision", "child"):
            found = self._project.show((prompt.run, prompt.id))
            if found.digest != prompt.digest:  # replaced meanwhile; the new one will be put in its turn
                return None
            screen.show(
                plans.changes(found, cause=False) if prompt.kind == "revision" else [[], *plans.view(found)]
            )
            return await self._judge(found)
        if len(about) > LONGEST_PROMPT:  # its start may have scrolled away
            screen.show(about := [[], *results.describe(remedies[0], _abridged(prompt), where)])
        if prompt.kind == "confirm":
            return await self._confirm(prompt, about)
        if prompt.kind == "doubt":
            return await self._settle(prompt, remedies, about)
        if prompt.kind == "base":
            choice = await self._choose("What about the check?", ["waive", "retry", "later"], about)
            return None if choice == "later" else self._decision(choice)
        if prompt.kind == "output":
            return await self._with_output(prompt, about)
        hint = "yes, no or any text; Ctrl-D for later"
        while (text := await self._text(f"Answer {prompt.id}", hint, about)) is not None:
            value = BOOLEANS.get(text.lower(), text)
            if prompt.kind != "ask" or (fault := run.misfit(prompt.id, value)) is None:
                return self._decision(value)
            screen.show(hanging(["  "], fault, "red"))
        return None

    async def _confirm(self, prompt: Prompt, about: list[Line]) -> Decision | None:
        project, step = self._project, written_id(prompt.id)
        choices = ["yes", "no", *["all"] * (step != prompt.id), "later"]
        while (choice := await self._choose(f"Go ahead with {prompt.id}?", choices, about)) == "all":
            gates = project.gates(prompt.run, step)
            self._screen.show([[], *bulk.lines(project, gates)])
            if await self.agrees(f"Go ahead with these {len(gates):,}?"):
                project.answer_all([gate for gate in gates if gate.id != prompt.id], True)
                return self._decision(True)
        return None if choice == "later" else self._decision(choice == "yes")

    async def _settle(self, prompt: Prompt, remedies: Sequence[Remedy], about: list[Line]) -> Decision | None:
        verdicts = {remedy.verdict: remedy for remedy in remedies}
        self._screen.show([[(f"  {name:7} ", "bold"), (it.note, "dim")] for name, it in verdicts.items()])
        choice = await self._choose(f"Settle {prompt.id} as?", [*verdicts, "later"], about)
        if choice == "done" and verdicts[choice].takes_output:
            return await self._with_output(prompt, about)
        return None if choice == "later" else self._decision(choice)

    async def _with_output(self, prompt: Prompt, about: list[Line]) -> Decision | None:
        while text := await self._text(f"What did {prompt.id} give?", "as JSON; Ctrl-D for later", about):
            try:
                if (output := values.loads(text)) is not None:
                    return replace(self._decision("done"), output=output)
                fault = "To give null, use: " + command(
                    "resolve", prompt.run, prompt.id, "--done", "--output", "null"
                )
            except ValueError as error:
                fault = f"That is not JSON: {error}\nPut text in double quotes."
            self._screen.show(hanging(["  "], fault, "red"))
        return None

    def _document(self, prompt: Prompt) -> Document:
        assert prompt.plan is not None and prompt.digest is not None
        if self.document is not None and self.document.digest == prompt.digest:
            return self.document
        document = self._project.load(prompt.plan)
        return replace(document, file=self._project.approval(document).file)

    async def weigh(
        self, document: Document, revisable: bool = False, env: str | None = None
    ) -> Decision | None:
        """Show a plan and ask. A decision whose value is text is feedback for the planner."""
        found = self._project.show(document, env=env, inputs=self.inputs)
        self._screen.show([[], *plans.view(found)])
        if found.diff and found.diff.changes:
            self._screen.show([[], [("Since the approved version", "bold")], *plans.changes(found)])
        return await self._judge(found, document, revisable)

    async def _judge(
        self, found: Review, document: Document | None = None, revisable: bool = False
    ) -> Decision | None:
        plan, screen = found.plan, self._screen
        checks = any(part and part.check for part in (*plan.steps, *plan.assumptions, plan.acceptance))
        untried = document is not None and found.trials is None and bool(checks or found.landing_checks)
        screen.print()
        if untried:
            screen.print(("Try runs the checks above on a throwaway copy, to see what they prove.", "dim"))
        while True:
            choices = ["yes", "no", *["try"] * untried, *["revise"] * revisable, "full text", "later"]
            match await self._choose("Approve?", choices):
                case "yes":
                    return self._decision(True)
                case "no" if (why := await self._text("Why not?", "Ctrl-D to go back")) is not None:
                    return self._decision(False, why)
                case "revise" if wish := await self._text("What should change?", "Ctrl-D to go back"):
                    return self._decision(wish)
                case "try" if document is not None:
                    untried = False
                    screen.show(
                        await self._try(document, found.environment.name if found.environment else None)
                    )
                case "full text":
                    screen.show(hanging([], plan.to_markdown()))
                case "later":
                    return None

    async def _try(self, document: Document, env: str | None) -> list[Line]:
        self._progress.doing("Trying the checks")
        try:
            return plans.trials(
                (await self._project.atry_checks(document, self.inputs, env=env)).trials or []
            )
        except ForeplanError as error:
            return hanging([("The checks were not tried: ", "red")], str(error))
        finally:
            self._progress.doing("")

    async def agrees(self, question: str) -> bool:
        return await self._choose(question, ["yes", "no"]) == "yes"

    async def _choose(self, question: str, choices: Sequence[str], about: Sequence[Line] = ()) -> str:
        """One of the choices, by its first letter or in full. Ctrl-D takes the last."""
        menu: list[Piece] = [piece for c in choices for piece in (" ", (f"[{c[0]}]", "bold cyan"), c[1:])]
        while (text := await self._screen.ask((question, "bold"), *menu, ":", about=about)) is not None:
            for choice in choices:
                if text.lower() in (choice, choice[0], choice.split()[0]):
                    return choice
        return choices[-1]

    async def _text(self, question: str, hint: str, about: Sequence[Line] = ()) -> str | None:
        while (
            text := await self._screen.ask((question, "bold"), (f" ({hint})", "dim"), ":", about=about)
        ) == "":
            pass
        return text


def _abridged(prompt: Prompt) -> Prompt:
    args = {
        name: it if len(literal(it)) <= 200 else "(see above)" for name, it in (prompt.args or {}).items()
    }
    return replace(prompt, text=shortened(prompt.text, 400), args=args)
