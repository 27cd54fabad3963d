"""What a remote's URL says about the repository's place on the web."""

from __future__ import annotations

import re
from dataclasses import dataclass
from urllib.parse import quote, urlsplit

GITHUB = "github.com"
_SCP_LIKE = re.compile(r"(?:[^/@]+@)?(?P<host>[^/:]+):(?!//|:)(?P<path>.+)")
_GITHUB_OVER_SSH = re.compile(r"(ssh\.)?github\.com([-_][\w-]+)?")  # with the usual aliases for a second key


@dataclass(frozen=True)
class Address:
    site: str  # such as https://example.com, or https://example.com:3000/git
    owner: str
    name: str
    over_ssh: bool = False  # then `site` is a guess

    @property
    def host(self) -> str:
        """With its port, if it has one."""
        return urlsplit(self.site).netloc

    @property
    def page(self) -> str:
        return f"{self.site}/{self.owner}/{self.name}"

    def head(self, source: Address, branch: str) -> str:
        """How this repository names a branch of `source`, which is itself or a fork."""
        return branch if source.page == self.page else f"{source.owner}:{branch}"

    def link(self, source: Address, branch: str, base: str) -> str:
        """The page on which a person opens the pull request."""
        if "gitlab" in self.host:
            fields = f"merge_request%5Bsource_branch%5D={quote(branch)}"
            return (
                f"{source.page}/-/merge_requests/new?{fields}&merge_request%5Btarget_branch%5D={quote(base)}"
            )
        if "bitbucket" in self.host:
            return f"{source.page}/pull-requests/new?source={quote(branch)}&dest={quote(base)}"
        return f"{self.page}/compare/{quote(base)}...{quote(self.head(source, branch), safe='/:')}"


def address_of(url: str) -> Address | None:
    """The repository that a remote's URL names, less any login. None for a remote that is a folder."""
    if scp := _SCP_LIKE.fullmatch(url):
        url = f"ssh://{scp['host']}/{scp['path']}"
    try:
        parts = urlsplit(url)
    except ValueError:
        return None
    folders = [part for part in parts.path.split("/") if part]
    if not parts.hostname or len(folders) < 2:
        return None
    over_ssh = parts.scheme not in ("http", "https")
    if over_ssh:
        origin = f"https://{GITHUB if _GITHUB_OVER_SSH.fullmatch(parts.hostname) else parts.hostname}"
    else:
        origin = f"{parts.scheme}://{parts.netloc.rpartition('@')[2].lower()}"
    *within, owner, name = folders
    return Address("/".join([origin, *within]), owner, name.removesuffix(".git"), over_ssh)
