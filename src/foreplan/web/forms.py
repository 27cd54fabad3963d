"""What the page sends, and the only way from there to a file."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, StrictBool

from foreplan import Document, Project
from foreplan.errors import ForeplanError
from foreplan.plan import values
from foreplan.plan.model import Json
from foreplan.plan.words import BOOLEANS


class Form(BaseModel, extra="forbid"):
    """The fields of a request. It is about a plan file, by `path`, or about a run and one of its steps."""

    path: str = ""
    run: str = ""
    step: str = ""
    digest: str = ""
    snapshot: str = ""
    text: str = ""
    value: StrictBool | str = ""
    verdict: Literal["done", "retry", "failed", ""] = ""
    serial: int | None = None  # of the attempt that a verdict is about
    inputs: dict[str, str] = {}
    again: bool = False
    env: str | None = None
    name: str = ""  # of a signal
    gates: list[tuple[str, str, str]] = []  # the run, id and digest of each that was shown
    force: bool = False
    onto: str = ""
    waive: list[str] = []
    from_pr: bool = False

    def data(self, what: str) -> Json:
        """`text`, read as JSON."""
        try:
            return values.loads(self.text)
        except ValueError as error:
            raise ForeplanError(f"{what} is not JSON: {error}\n  Put text in double quotes.") from None

    @property
    def answer(self) -> bool | str:
        """The answer, with a typed "yes" or "no" read as on the terminal."""
        if isinstance(self.value, bool):
            return self.value
        if not (text := self.value.strip()):
            raise ForeplanError("the answer is empty\n  Type one, or press Yes or No.")
        return BOOLEANS.get(text.lower(), text)

    def file(self, project: Project) -> Path:
        """The plan file that `path` names. Links are resolved first, so that none leaves the project."""
        root, folder = project.folder, project.config.plans_dir
        with suppress(OSError, ValueError, RuntimeError):
            file = (root / self.path).resolve()
            inside = file.is_relative_to(root) and file.suffix in (".md", ".json") and file.is_file()
            if inside and (file.is_relative_to((root / folder).resolve()) or project.runs(plan=file, last=1)):
                return file
        raise ForeplanError(
            f'"{self.path}" is not a plan file of this project\n  Plans are kept in {folder}/.'
        )

    def document(self, project: Project) -> Document:
        document = project.load(self.file(project))
        if document.digest != self.digest:
            raise ForeplanError(
                "the plan has changed since this page showed it\n  Nothing was recorded. Look at it again."
            )
        return document
