"""GitHub, through `gh api`, so that Foreplan never handles its token."""

from __future__ import annotations

import asyncio
import json
import re
from dataclasses import replace
from email.parser import HeaderParser

from foreplan import processes
from foreplan.core.protocols import Place
from foreplan.forges.addresses import Address
from foreplan.forges.forge import TIMEOUT, Forge, ForgeError, Pull, Remark, Response, failure, login
from foreplan.plan.model import Json
from foreplan.plan.words import clip

LOG_TAIL = 8000  # characters of a failed job's log
# Only GraphQL says whether a thread is resolved.
THREADS = """
query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) {
    pullRequest(number: $number) {
      reviewThreads(first: 50, after: $after) {
        pageInfo { hasNextPage endCursor }
        nodes {
          isResolved path line originalLine
          comments(last: 100) {
            nodes { id body state author { login } pullRequestReview { authorCanPushToRepository } }
          }
        }
      }
    }
  }
}"""


class GitHub(Forge):
    page_size = {"per_page": 100}  # noqa: RUF012

    def __init__(self, address: Address, place: Place) -> None:
        super().__init__(address)
        self.sign_in = f"Sign in as someone who may use that repository: gh auth login -h {address.host}"
        quiet = {"GH_PROMPT_DISABLED": "1", "GH_NO_UPDATE_NOTIFIER": "1", "NO_COLOR": "1"}
        self._place = replace(place, env={**place.env, **quiet, "GH_HOST": address.host})

    async def _send(self, method: str, path: str, body: Json, *options: str) -> Response:
        command = ["gh", "api", "--include", "--method", method, path, *(["--input", "-"] if body else [])]
        try:
            async with asyncio.timeout(TIMEOUT):
                done = await processes.run(
                    [*command, *options],
                    self._place,
                    stdin=json.dumps(body) if body else None,
                    hide=("GH_FORCE_TTY", "CLICOLOR_FORCE", "GH_DEBUG"),
                )
        except TimeoutError:
            raise ForgeError(f"{self.address.host} gave no answer in {TIMEOUT}s\n  Try again.") from None
        if not (reply := re.match(r"HTTP/\S+ (\d+).*?\n(.*?)\r?\n\r?\n(.*)", done.stdout, re.S)):
            remedy = self.sign_in if done.code == 4 else "Try again when that is put right."
            raise ForgeError(f"gh failed: {clip(' '.join(done.stderr.split()), 300)}\n  {remedy}")
        return Response(int(reply[1]), reply[3], HeaderParser().parsestr(reply[2]).get("link", ""))

    async def _open_pulls(self, source: Address, branch: str) -> list[Json]:
        return await self._list(f"{self._repo}/pulls", state="open", head=f"{source.owner}:{branch}")

    async def _inline_comments(self, pull: Pull, reviews: list[Json]) -> tuple[list[Remark], set[str]]:
        remarks, writers = [], set()
        for thread in await self._threads(pull):
            line = thread["line"] or thread["originalLine"]
            where = f"{thread['path']}:{line}" if line else thread["path"]
            for it in thread["comments"]["nodes"]:
                if (it["pullRequestReview"] or {}).get("authorCanPushToRepository"):
                    writers.add(login(it["author"]))
                if not thread["isResolved"] and it["state"] != "PENDING":
                    remarks.append(Remark("comment", it["id"], login(it["author"]), it["body"], where))
        return remarks, writers

    async def _threads(self, pull: Pull) -> list[Json]:
        variables: Json = {"owner": self.address.owner, "name": self.address.name, "number": pull.number}
        threads = []
        while True:
            reply = await self._call("POST", "graphql", {"query": THREADS, "variables": variables})
            if errors := reply.get("errors"):
                raise ForgeError(f"GitHub gave no review threads: {clip(errors[0]['message'], 300)}")
            page = reply["data"]["repository"]["pullRequest"]["reviewThreads"]
            threads += page["nodes"]
            if not page["pageInfo"]["hasNextPage"]:
                return threads
            variables["after"] = page["pageInfo"]["endCursor"]

    async def _failed_checks(self, pull: Pull) -> list[Remark]:
        failed = await self._failed_statuses(pull, "state")
        for run in await self._list(f"{self._repo}/commits/{pull.commit}/check-runs", within="check_runs"):
            if run["conclusion"] in ("failure", "timed_out"):
                said = [run["output"][part] for part in ("title", "summary", "text")]
                failed.append(failure(pull, run["name"], [*said, await self._log(run), run["html_url"]]))
        return failed

    async def _log(self, run: Json) -> str:
        """A job of GitHub Actions says why it failed only in its log, which may have expired."""
        if (run["app"] or {}).get("slug") != "github-actions":
            return ""
        path = f"{self._repo}/actions/jobs/{run['id']}/logs"
        reply = await self._send("GET", path, None)
        if reply.status == 200 and not reply.text:  # newer versions of gh hold back text that has colours
            reply = await self._send("GET", path, None, "--allow-escape-sequences")
        if reply.status != 200:
            return ""
        before, error, after = reply.text.rpartition("##[error]")  # only cleaning up follows the last one
        log = before + error + after.partition("\n")[0] if error else after
        return re.sub(r"(?m)^\S+Z |\x1b\[[\d;]*m", "", log)[-LOG_TAIL:]
