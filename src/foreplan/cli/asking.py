"""Putting prompts to the person at the terminal, one at a time, while the lanes go on."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from foreplan import Decision, Document, Project, Prompt
from foreplan.cli import plans, results
from foreplan.cli.layout import hanging
from foreplan.cli.output import Line, Piece
from foreplan.cli.progress import Progress
from foreplan.cli.screen import Screen
from foreplan.errors import ForeplanError
from foreplan.plan.words import BOOLEANS
from foreplan.views.review import Review
from foreplan.views.wording import literal, shortened

LONGEST_PROMPT = 16  # lines


class Asker:
    """An `Approver`. No reply is ever a default: Enter alone asks again."""

    def __init__(self, project: Project, screen: Screen, progress: Progress) -> None:
        self._project, self._screen, self._progress = project, screen, progress
        self.document: Document | None = None  # the plan being run, so that it is shown with its file
        self.new_plans: bool | None = None  # True approves them unseen, and False leaves them unasked
        self._turn = asyncio.Lock()
        self._said: dict[tuple[str | None, str], Decision | None] = {}

    async def decide(self, prompt: Prompt) -> Decision | None:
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
        named = len(self._progress.seen) > 1
        if prompt.kind == "plan" and not self._begun(prompt):
            return await self.weigh(self._document(prompt))
        screen.show(about := [[], *results.describe(prompt, named)])
        if prompt.kind in ("plan", "revision", "child"):
            found = self._project.show((prompt.run, prompt.id))
            if found.digest != prompt.digest:  # replaced meanwhile; the new one will be put in its turn
                return None
            screen.show(
                plans.changes(found, cause=False) if prompt.kind == "revision" else [[], *plans.view(found)]
            )
            return await self._judge(found)
        if len(about) > LONGEST_PROMPT:  # its start may have scrolled away
            screen.show(about := [[], *results.describe(_abridged(prompt), named)])
        if prompt.kind == "confirm":
            choice = await self._choose(f"Go ahead with {prompt.id}?", ["yes", "no", "later"], about)
            return None if choice == "later" else self._decision(choice == "yes")
        if prompt.kind == "doubt":
            screen.print(("  Find out whether it acted. If it did: done. If not: retry, or failed.", "dim"))
            choice = await self._choose(
                f"Settle {prompt.id} as?", ["done", "retry", "failed", "later"], about
            )
            return None if choice == "later" else self._decision(choice)
        hint = "yes, no or any text; Ctrl-D for later"
        run = self._project.watch(prompt.run) if prompt.kind == "ask" else None
        while (text := await self._text(f"Answer {prompt.id}", hint, about)) is not None:
            value = BOOLEANS.get(text.lower(), text)
            if run is None or (fault := run.misfit(prompt.id, value)) is None:
                return self._decision(value)
            screen.show(hanging(["  "], fault, "red"))
        return None

    def _document(self, prompt: Prompt) -> Document:
        assert prompt.plan is not None and prompt.digest is not None
        if self.document is not None and self.document.digest == prompt.digest:
            return self.document
        document = self._project.load(prompt.plan)
        return replace(document, file=self._project.approval(document).file)

    async def weigh(self, document: Document, revisable: bool = False) -> Decision | None:
        """Show a plan and ask. A decision whose value is text is feedback for the planner."""
        found = self._project.show(document)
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
                    screen.show(await self._try(document))
                case "full text":
                    screen.show(hanging([], plan.to_markdown()))
                case "later":
                    return None

    async def _try(self, document: Document) -> list[Line]:
        self._progress.doing("Trying the checks")
        try:
            return plans.trials((await self._project.atry_checks(document)).trials or [])
        except ForeplanError as error:
            return hanging([("The checks were not tried: ", "red")], str(error))
        finally:
            self._progress.doing("")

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
