"""What shipping asks of a forge. GitHub and Gitea agree on most of it, and that part is here."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import count
from typing import Literal, NamedTuple
from urllib.parse import quote, urlencode

from foreplan.core.hashing import fingerprint
from foreplan.errors import ForeplanError
from foreplan.forges.addresses import Address
from foreplan.plan.model import Json
from foreplan.plan.words import clip

TIMEOUT = 60  # seconds for one request


class ForgeError(ForeplanError):
    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class Response(NamedTuple):
    status: int
    text: str
    link: str = ""  # the header that says whether there is another page


@dataclass(frozen=True)
class Pull:
    number: int
    url: str
    state: Literal["open", "closed", "merged"]
    base: str
    commit: str
    body: str


@dataclass(frozen=True)
class Remark:
    """A comment, or a failed check. Its words are other people's, and are only ever data."""

    kind: Literal["comment", "check"]
    id: str
    author: str  # or the check's name
    text: str
    where: str = ""

    @property
    def key(self) -> str:
        """A comment that has been edited counts as new."""
        return fingerprint([self.kind, self.id, self.text if self.kind == "comment" else ""])[:24]


@dataclass(frozen=True)
class Feedback:
    remarks: list[Remark]
    ignored: list[str]  # who commented, and is not known to have write access


class Forge(ABC):
    page_size: dict[str, int]
    sign_in: str  # the remedy for a token that is refused

    def __init__(self, address: Address) -> None:
        self.address = address
        self._repo = f"repos/{quote(address.owner)}/{quote(address.name)}"

    @abstractmethod
    async def _send(self, method: str, path: str, body: Json) -> Response: ...

    @abstractmethod
    async def _open_pulls(self, source: Address, branch: str) -> list[Json]:
        """The open pull requests. It may give others besides those from this branch."""

    @abstractmethod
    async def _inline_comments(self, pull: Pull, reviews: list[Json]) -> tuple[list[Remark], set[str]]:
        """The unresolved comments on lines, and the authors who are known to have write access."""

    @abstractmethod
    async def _failed_checks(self, pull: Pull) -> list[Remark]: ...

    async def reach(self) -> None:
        """Raises unless the login may see the repository."""
        await self._call("GET", self._repo)

    async def pull(self, number: int) -> Pull:
        return _pull(await self._call("GET", f"{self._repo}/pulls/{number}"))

    async def find(self, source: Address, branch: str) -> Pull | None:
        """The open pull request from a branch."""
        for found in await self._open_pulls(source, branch):
            head = found["head"]
            home = (head["repo"] or {}).get("full_name", "")
            if head["ref"] == branch and home.lower() == f"{source.owner}/{source.name}".lower():
                return _pull(found)
        return None

    async def open(self, source: Address, branch: str, base: str, title: str, body: str) -> Pull:
        """Open a pull request. If an earlier try has opened it already, give that one."""
        fields = {"head": self.address.head(source, branch), "base": base, "title": title, "body": body}
        try:
            return _pull(await self._call("POST", f"{self._repo}/pulls", fields))
        except ForgeError as error:
            if error.status in (409, 422) and (found := await self.find(source, branch)):
                return found
            raise

    async def update(self, pull: Pull, base: str, body: str) -> Pull:
        fields = {"body": body} | ({} if base == pull.base else {"base": base})
        return _pull(await self._call("PATCH", f"{self._repo}/pulls/{pull.number}", fields))

    async def feedback(self, pull: Pull) -> Feedback:
        """The failed checks, and the unresolved comments of people with write access."""
        reviews = await self._list(f"{self._repo}/pulls/{pull.number}/reviews")
        talk = await self._list(f"{self._repo}/issues/{pull.number}/comments")
        inline, writers = await self._inline_comments(pull, reviews)
        said = [*_reviews_in_force(reviews), *(comment("issue", it) for it in talk), *inline]
        said = [remark for remark in said if remark.text.strip()]
        doubtful = dict.fromkeys(remark.author for remark in said if remark.author not in writers)
        ignored = [author for author in doubtful if not await self._may_write(author)]
        heeded = [remark for remark in said if remark.author not in ignored]
        return Feedback([*await self._failed_checks(pull), *heeded], ignored)

    async def _may_write(self, user: str) -> bool:
        if not user or user.lower() == self.address.owner.lower():
            return bool(user)
        try:
            found = await self._call("GET", f"{self._repo}/collaborators/{quote(user, safe='')}/permission")
        except ForgeError as error:
            if error.status not in (403, 404) or "rate limit" in str(error):
                raise
            return error.status == 403 and await self._listed_as_writer(user)
        return found["permission"] in ("write", "admin", "owner")

    async def _listed_as_writer(self, user: str) -> bool:
        """Whether a user has write access, found another way, for a login that may not ask directly."""
        return False

    async def _failed_statuses(self, pull: Pull, state: str) -> list[Remark]:
        """The commit's failed statuses. `state` is this forge's name for the field with the result."""
        statuses = await self._list(f"{self._repo}/commits/{pull.commit}/status", within="statuses")
        return [
            failure(pull, it["context"], (it["description"], it["target_url"]))
            for it in statuses
            if it[state] in ("failure", "error")
        ]

    async def _call(self, method: str, path: str, body: Json = None) -> Json:
        return self._read(method, path, await self._send(method, path, body))

    async def _list(self, path: str, within: str = "", **query: str) -> list[Json]:
        items: list[Json] = []
        for page in count(1):
            paged = f"{path}?{urlencode({**query, **self.page_size, 'page': page})}"
            found = self._read("GET", path, reply := await self._send("GET", paged, None))
            items += (found[within] if within else found) or []
            if 'rel="next"' not in reply.link:
                break
        return items

    def _read(self, method: str, path: str, reply: Response) -> Json:
        try:
            found = json.loads(reply.text)
        except ValueError:
            found = None
        if 200 <= reply.status < 300 and found is not None:
            return found
        parts: Collection[Json] = [found, *(found.get("errors") or [])] if isinstance(found, dict) else []
        said = "; ".join(str(it["message"]) for it in parts if isinstance(it, dict) and it.get("message"))
        remedy = self.sign_in if reply.status in (401, 403, 404) else "Try again when that is put right."
        raise ForgeError(
            f"{self.address.host} answered {reply.status} to {method} {path}: "
            f"{clip(said or reply.text, 300)}\n  {remedy}",
            reply.status,
        )


def comment(kind: str, found: Json, where: str = "") -> Remark:
    return Remark("comment", f"{kind}/{found['id']}", login(found["user"]), found["body"] or "", where)


def failure(pull: Pull, name: str, details: Iterable[str | None]) -> Remark:
    return Remark("check", f"{pull.commit}/{name}", name, "\n".join(filter(None, details)))


def login(user: Json) -> str:
    """Empty for an account that has been deleted."""
    return str(user["login"]) if user else ""


def _reviews_in_force(reviews: list[Json]) -> list[Remark]:
    """The summaries of reviews, less those that are dismissed, or that their author has since approved."""
    standing: list[Remark] = []
    for review in reviews:
        if review["state"] == "APPROVED":
            standing = [remark for remark in standing if remark.author != login(review["user"])]
        elif review["state"] not in ("PENDING", "DISMISSED") and not review.get("dismissed"):
            standing.append(comment("review", review))
    return standing


def _pull(found: Json) -> Pull:
    state: Json = "merged" if found.get("merged_at") else found["state"]
    base, commit = found["base"]["ref"], found["head"]["sha"]
    return Pull(found["number"], found["html_url"], state, base, commit, found["body"] or "")
