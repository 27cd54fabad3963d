"""Where a run's branch would start, or why there can be no code work here. Nothing is changed."""

import re
from dataclasses import dataclass

from foreplan.core.config import WorkspaceConfig
from foreplan.errors import ForeplanError
from foreplan.plan.words import listing
from foreplan.workspace import environment, sandbox
from foreplan.workspace.checkout import Checkout
from foreplan.workspace.repository import ref_part

OLDEST_GIT = (2, 38)  # for `merge-tree --write-tree`


@dataclass(frozen=True)
class Start:
    branch: str
    base: str
    notes: list[str]
    source: str | None  # the branch that is checked out


def find_base(checkout: Checkout, config: WorkspaceConfig) -> str:
    repository = checkout.repository
    version = repository.git("version")
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_GIT:
        raise ForeplanError(
            f"steps with writes need git 2.38 or later, and this is {version}\n  Upgrade git."
        )
    if (base := checkout.head()) is None:
        raise ForeplanError(
            f"the repository at {repository.top} has no commit yet, and a run starts from HEAD\n"
            '  Make the first commit: git add -A && git commit --allow-empty -m "Start"'
        )
    if checkout.ignored():
        raise ForeplanError(
            f"git ignores {checkout.root}, so no work in it could land\n"
            "  Stop ignoring it, or run git init there."
        )
    if config.sandbox is True:
        sandbox.require()
    environment.require_isolated(config.setup or "")
    for entry in config.copy_:
        paths = [str(path) for path in checkout.copies(entry)]
        if tracked := paths and repository.git.split("--literal-pathspecs", "ls-files", "-z", *paths):
            raise ForeplanError(
                f"copy under [workspace] is for ignored files, but git tracks {listing(tracked, 3)}\n"
                f'  Lanes have tracked files already. Remove or narrow "{entry}" in foreplan.toml.'
            )
    return base


def find_start(checkout: Checkout, config: WorkspaceConfig, run: str) -> Start:
    repository, base = checkout.repository, find_base(checkout, config)
    plain = re.fullmatch(r"\w[\w.+=-]{0,100}", run) and not re.search(r"\.\.|\.$|\.lock$", run)
    branch = f"foreplan/{run if plain else ref_part(run)}"
    for name, allowed in (("foreplan", None), (branch, base)):
        if repository.git.resolve(f"refs/heads/{name}") not in (None, allowed):
            raise ForeplanError(
                f'the branch "{name}" is in the way of this run, which would start {branch} from HEAD\n'
                f"  Rename it: git branch -m {name} {name}-old"
            )
    notes = [
        f'Nothing matches "{entry}", which copy lists under [workspace].'
        for entry in config.copy_
        if not checkout.copies(entry)
    ]
    modules = repository.submodules(base) if (repository.top / ".gitmodules").exists() else []
    if absent := [path for path, _ in modules if not (repository.top / path / ".git").exists()]:
        notes.append(f"Submodules that you have not initialised are empty in lanes: {listing(absent)}.")
    # foreplan.toml is exempt, since the run does use its uncommitted settings.
    if dirty := [path for path in checkout.uncommitted("normal") if path != "foreplan.toml"]:
        notes.append(
            f"The run starts from HEAD ({base[:8]}). Your uncommitted changes stay as they are, "
            f"and are not part of it: {listing(dirty, 5)}."
        )
    return Start(branch, base, notes, repository.current_branch())
