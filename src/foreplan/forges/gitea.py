"""Gitea, and Forgejo, which has the same API."""

from __future__ import annotations

from urllib.parse import quote

import httpx2

from foreplan.forges.addresses import Address
from foreplan.forges.forge import TIMEOUT, Forge, ForgeError, Pull, Remark, Response, comment, login
from foreplan.plan.model import Json


class Gitea(Forge):
    page_size = {"limit": 50}  # noqa: RUF012
    sign_in = (
        "Set GITEA_URL to the site, and GITEA_TOKEN to a token that may write to repositories and read "
        "issues; or FORGEJO_URL and FORGEJO_TOKEN."
    )

    def __init__(self, address: Address, authorization: str = "") -> None:
        super().__init__(address)
        self._headers = {"Authorization": authorization} if authorization else {}
        self._tls = httpx2.create_ssl_context()  # once, since it takes longer than a request

    async def answers(self) -> bool:
        """Whether the site is a Gitea. A private one refuses the request, but in words of its own."""
        reply = await self._send("GET", "version", None)
        return reply.text.startswith('{"version"') or (reply.status == 403 and "signed in user" in reply.text)

    async def _send(self, method: str, path: str, body: Json) -> Response:
        url = f"{self.address.site}/api/v1/{path}"
        try:
            async with httpx2.AsyncClient(headers=self._headers, timeout=TIMEOUT, verify=self._tls) as client:
                # A repository that was renamed redirects. The token never follows to another site.
                reply = await client.request(method, url, json=body, follow_redirects=True)
        except httpx2.HTTPError as error:
            cause = type(error).__name__ if isinstance(error, httpx2.LocalProtocolError) else error
            raise ForgeError(
                f"cannot reach {self.address.site}: {str(cause) or 'it timed out'}\n  Try again later."
            ) from None
        return Response(reply.status_code, reply.text, reply.headers.get("link", ""))

    async def _open_pulls(self, source: Address, branch: str) -> list[Json]:
        return await self._list(f"{self._repo}/pulls", state="open")

    async def _inline_comments(self, pull: Pull, reviews: list[Json]) -> tuple[list[Remark], set[str]]:
        threads: dict[tuple[str, int, int], list[Json]] = {}
        for review in reviews:
            if review["comments_count"] and review["state"] != "PENDING":
                for it in await self._list(
                    f"{self._repo}/pulls/{pull.number}/reviews/{review['id']}/comments"
                ):
                    threads.setdefault((it["path"], it["position"], it["original_position"]), []).append(it)
        remarks = []
        for (path, line, old_line), thread in threads.items():
            # Resolving marks only a thread's first comment. What is said there of a later commit is new.
            settled = {it["commit_id"] for it in thread if it["resolver"]}
            unresolved = sorted(
                (it for it in thread if it["commit_id"] not in settled), key=lambda it: it["id"]
            )
            remarks += [comment("line", it, f"{path}:{line or old_line}") for it in unresolved]
        written = (review for review in reviews if review["state"] != "REQUEST_REVIEW")
        return remarks, {login(review["user"]) for review in written if review["official"]}

    async def _listed_as_writer(self, user: str) -> bool:
        """Look for the user in the repository's teams, since only an administrator may ask directly."""
        try:
            teams = await self._list(f"{self._repo}/teams")
        except ForgeError as error:
            if error.status in (403, 404):
                return False
            if error.status != 405:
                raise
            # A person owns it. An organisation's assignees would include teams that only read.
            return user in map(login, await self._list(f"{self._repo}/assignees"))
        for team in teams:
            if (team["units_map"] or {}).get("repo.code") in ("write", "admin", "owner"):
                member = await self._send("GET", f"teams/{team['id']}/members/{quote(user, safe='')}", None)
                if member.status == 200:
                    return True
        return False

    async def _failed_checks(self, pull: Pull) -> list[Remark]:
        return await self._failed_statuses(pull, "status")
