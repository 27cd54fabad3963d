"""Which forge a repository is on, and how to sign in to it."""

from __future__ import annotations

import base64
import os
import shutil
from dataclasses import replace
from urllib.parse import unquote, urlsplit

from foreplan import processes
from foreplan.core.protocols import Place
from foreplan.errors import ForeplanError
from foreplan.forges.addresses import GITHUB, Address
from foreplan.forges.forge import Forge, ForgeError
from foreplan.forges.github import GitHub


class Unavailable(ForeplanError):
    """Foreplan has no way to handle pull requests there. It can still push."""


async def connect(address: Address, url: str, place: Place) -> Forge:
    """Find out which forge it is, and sign in. `url` is the remote's, which may hold a password."""
    if await _is_github(address, place):
        if not shutil.which("gh"):
            raise Unavailable("pull requests on GitHub need gh\n  Install it, and run: gh auth login")
        return GitHub(address, place)
    from foreplan.forges.gitea import Gitea  # which loads an HTTP client

    site, token = _named_gitea(address)
    # A remote over plain HTTP must not take the token out of the HTTPS that was named for it.
    if site and (address.over_ssh or urlsplit(site).scheme == "https" != urlsplit(address.site).scheme):
        address = replace(address, site=site)
    try:
        known = bool(site) or await Gitea(address).answers()
    except ForgeError as error:
        raise Unavailable(str(error)) from None
    if not known:
        raise Unavailable(f"{address.host} is not known to be GitHub, Gitea or Forgejo")
    if authorization := f"token {token}" if token else await _git_login(address, url, place):
        return Gitea(address, authorization)
    raise Unavailable(f"there is no token for {address.host}\n  {Gitea.sign_in}")


async def _is_github(address: Address, place: Place) -> bool:
    if address.host in (GITHUB, os.environ.get("GH_HOST")):
        return True
    if not shutil.which("gh"):
        return False
    # Not `gh auth token`, which gives an enterprise token for any host at all.
    signed_in = await processes.run(["gh", "config", "get", "--host", address.host, "user"], place)
    return signed_in.code == 0 and bool(signed_in.stdout.strip())


def _named_gitea(address: Address) -> tuple[str, str]:
    """The site and its token. Any site can claim to be a Gitea, so a token goes only to a named one."""
    for product in ("GITEA", "FORGEJO"):
        site, token = (os.environ.get(f"{product}_{part}", "").strip() for part in ("URL", "TOKEN"))
        named, ours = urlsplit(site), urlsplit(address.site)
        same = named.hostname == ours.hostname if address.over_ssh else named.netloc == ours.netloc
        if site and same:
            return site.rstrip("/"), token
    return "", ""


async def _git_login(address: Address, url: str, place: Place) -> str:
    """What git itself would sign in with, if it knows without asking."""
    given = urlsplit("" if address.over_ssh else url)
    user, password = unquote(given.username or ""), unquote(given.password or "")
    if not password:
        silent = {"GIT_TERMINAL_PROMPT": "0", "GIT_ASKPASS": "", "GCM_INTERACTIVE": "never"}
        done = await processes.run(
            ["git", "credential", "fill"], replace(place, env=silent), stdin=f"url={address.page}.git\n"
        )
        found = dict(line.partition("=")[::2] for line in done.stdout.splitlines())
        user, password = found.get("username", ""), found.get("password", "")
    return password and f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}"
