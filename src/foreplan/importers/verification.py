"""What checks an imported plan: its tasks' own commands, fitted to this project, and the project's tests."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path, PurePosixPath

from foreplan.importers import checks, shell
from foreplan.importers.tasks import Task, TaskList, walk
from foreplan.plan.model import Step
from foreplan.plan.words import clip, listing, paragraphs

_ELSEWHERE = re.compile(
    r"(?<![\w./-])(?:~|/(?:home|Users|root|mnt|workspaces?|Volumes|data|opt|srv|[a-z])|[A-Za-z]:)[/\\]"
)
_WRAPPING_UP = re.compile(
    r"\W*(?:final\W+)?(?:commit|push|(?:open|create) (?:a |the )?(?:PR|pull request)"
    r"|(?:update )?(?:the )?(?:documentation|docs|README|changelog))\b",
    re.I,
)


@dataclass(frozen=True, slots=True)
class Setting:
    """The project that a list is imported into."""

    root: Path | None = None
    checked: bool = False  # its configuration has checks for each commit
    tests: Sequence[str] = ()  # if not, the commands that its files suggest
    setup: str | None = None  # and what those need first

    def link(self, file: str) -> str:
        """A file's path as a plan gives it."""
        return os.path.relpath(os.path.realpath(file), self.root) if self.root else file


def unchecked(steps: Sequence[Step]) -> str:
    """The open steps that have no check or criterion, with neighbours as a range: "T1 and T4 to T9"."""
    grouped = groupby(steps, lambda step: not (step.waive or step.ask or step.check or step.accept))
    runs = [[step.id for step in run] for bare, run in grouped if bare]
    names = [name for run in runs for name in (run if len(run) < 3 else [f"{run[0]} to {run[-1]}"])]
    total = sum(map(len, runs))
    return f"{total:,} steps: {listing(names, 200)}" if total > len(names) else listing(names, 200)


class Verification:
    def __init__(self, source: TaskList, setting: Setting) -> None:
        self.source, self.setting = source, setting
        self._home, self._tests_first = self._authors_folder(), checks.fails_first(source.context)

    def local(self, text: str) -> str:
        """Make paths into the author's own copy of the project relative, so that checks test this copy."""
        if not self._home:
            return text
        home = re.escape(self._home)
        text = re.sub(rf"""cd (["']?){home}/?\1 ?(?:&&|;) ?""", "", text)
        return re.sub(rf"{home}(?![\w.-])", ".", text.replace(f"{self._home}/", ""))

    def of_task(self, task: Task, details: str, criteria: list[str]) -> tuple[str, ...]:
        if task.verify is not None:
            return self._usable(task.verify, task)
        text = paragraphs(task.title, details, *(text for text in criteria if text not in details))
        return self._usable(checks.of_text(text, labelled=checks.is_verification(task.title)), task)

    def of_plan(self, tasks: list[Task], steps: Sequence[Step]) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The checks for each commit that lands, and those for the acceptance."""
        left = [(task, step) for task, step in zip(tasks, steps, strict=True) if not step.waive]
        if not left:
            return (), ()
        closing: list[str] = []
        for _, step in reversed(left):
            if step.verifies:
                closing[:0] = step.check
            elif not (step.ask or _WRAPPING_UP.match(step.title)):
                break
        closing += self._usable(self.source.verify, None)
        setup, tests = [self.setting.setup] if self.setting.setup else [], list(self.setting.tests)
        checked = any(step.check for step in steps)
        # The setup alone is worth running only where some other check may need it.
        whole = [" && ".join([*setup, *tests])] if tests or (setup and (closing or checked)) else []
        red = [step.id for task, step in left if self._leaves_tests_red(task, step)]
        if red and (tests or self.setting.checked):
            fate = (
                "which the workspace's checks will refuse"
                if self.setting.checked
                else "so the project's tests run only at the end"
            )
            remedy = "Join each to the step that makes them pass." if self.setting.checked else ""
            self.source.note(
                "fails-first", f"{listing(red)} may leave tests failing on purpose, {fate}", remedy
            )
            landing = setup if checked else []
            return tuple(landing), tuple(dict.fromkeys([*whole, *closing]))
        return tuple(whole), tuple(dict.fromkeys([*setup, *closing] if closing else []))

    def note_unchecked(self, steps: Sequence[Step], landing: Sequence[str]) -> None:
        if not (bare := unchecked(steps)):
            return
        tested = self.setting.checked or any(
            test in command for test in self.setting.tests for command in landing
        )
        who = "only the project's tests check" if tested else "nothing checks"
        self.source.note("unchecked", f"{who} {bare}", 'Add a "check" or an "accept", or use --refine.')

    def _leaves_tests_red(self, task: Task, step: Step) -> bool:
        if checks.ends_red(step.instructions):
            return True
        # A list may say it once, for all its sections of tests. Spec Kit puts a story's tests first unsaid.
        section = re.search(r"(?i)\btests\b", task.heading.rpartition(" > ")[2])
        in_a_story = self.source.format == "Spec Kit" and re.match(
            r"(?i)\[US\d+\] (?:\w+ ){0,2}tests?\b", task.title
        )
        said = checks.fails_first(paragraphs(task.heading, task.title, step.instructions))
        mends = step.check or re.search(
            r"(?i)\b(?:implement|green)\b|(?:to|they|tests?) pass", step.instructions
        )
        return bool((said or in_a_story or (section and self._tests_first)) and not mends)

    def _usable(self, commands: Iterable[str], task: Task | None) -> tuple[str, ...]:
        usable, left = [], []
        for command in map(self.local, commands):
            check = shell.as_check(command)
            if check and not _ELSEWHERE.search(re.sub(r"""(?<!cd )(["']).*?\1""", "", check)):
                usable.append(check)
            else:
                left.append(f"`{clip(command, 60)}`")
        if left:
            message = (
                f"{listing(left, 3)} stayed text: a check must end, be able to fail, and act on nothing else"
            )
            self.source.note(
                "not-a-check", f"{task.id}: {message}" if task else message, line=task.line if task else None
            )
        return tuple(dict.fromkeys(usable))

    def _authors_folder(self) -> str:
        """Where the project was on the machine on which the list was written, if the list gives that away."""
        source, root = self.source, self.setting.root
        commands = (command for task in walk(source.tasks) for command in task.verify or ())
        text = "\n".join([source.text, *commands])
        if root and str(root) in text and len(root.parts) > 2:
            return str(root)
        folders = [
            it.rstrip("/")
            for it in re.findall(r"""\bcd ["']?([~/][^\s"'`;&]+)""", text)
            if _ELSEWHERE.match(it)
        ]
        if not folders:
            return ""
        home = PurePosixPath(os.path.commonpath([it for it in folders if it[0] == folders[0][0]]))
        if root and root.name in home.parts:
            return str(PurePosixPath(*home.parts[: len(home.parts) - home.parts[::-1].index(root.name)]))
        # They may all lead to one part of the project, such as its backend.
        for parent in reversed(home.parents[:3]):
            part = home.relative_to(parent)
            if (root and (root / part).is_dir()) or re.search(
                rf"(?<![\w/.-]){re.escape(str(part))}/\w", text
            ):
                return str(parent) if len(parent.parts) > 1 else ""
        return str(home) if len(home.parts) > 3 or (home.parts[0] == "~" and len(home.parts) > 1) else ""
