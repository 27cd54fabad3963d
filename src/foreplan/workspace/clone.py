"""The repository that a lane's programs see: it borrows the project's objects, and shares nothing else.

An agent can write anything in it. So Foreplan makes it and reads it as plain files, and never runs git in it.
"""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from foreplan.plan.secrets import Secrets
from foreplan.workspace import files, leaks
from foreplan.workspace.repository import Repository

_ID = re.compile(r"(?m)^[0-9a-f]{40}(?:[0-9a-f]{24})?\b")
# copied from the git folder that all worktrees share
_SHARED = ("shallow", "info/exclude", "info/attributes")
_PRIVATE = ("info/sparse-checkout", "git-crypt")  # copied from the git folder of the user's worktree
_FROM_SETUP = ("config", "hooks")
PACKAGES = "foreplan-venv"  # the venv that `setup` installs into; inside .git, so it is never a change


@dataclass
class Visit:
    """A period that HEAD spent on one branch, or detached.

    `found` and `left` are its first and last commit.
    """

    name: str
    found: str
    left: str


@dataclass(frozen=True)
class LaneHistory:
    own: list[str]  # commits made in the lane
    merged: list[str]  # commits from elsewhere that it has merged


class Clone:
    """A lane's own repository. `folder` is its git folder, and `own` holds what an agent must not change."""

    def __init__(self, repository: Repository, folder: Path, own: Path) -> None:
        self._repository, self._folder = repository, folder
        self._refs, self._seed = own / "refs", own / "seed"

    def reset(self, commit: str, index: Path, *, set_up: bool) -> None:
        """Start again at a commit, with a copy of the user's branches and tags."""
        repository, folder = self._repository, self._folder
        if folder.is_symlink() or not folder.is_dir() or not set_up:
            files.remove(folder)
            folder.mkdir()
        for path in folder.iterdir():
            if path.name not in ("modules", PACKAGES):  # what `setup` has cloned and installed
                files.remove(path)
        for name in ("objects", "objects/info", "refs", "info", "hooks"):
            (folder / name).mkdir()
        kinds = ("refs/heads", "refs/remotes", "refs/tags")
        refs = repository.git.run("for-each-ref", "--format=%(objectname) %(refname)", *kinds)[1]
        self._refs.write_bytes(os.fsencode(refs))
        texts = {
            "HEAD": f"{commit}\n",
            "packed-refs": refs,
            "foreplan-origin": f"{repository.common}\n",  # leads Foreplan to the project's journal
            "config": self._config(commit),
            "objects/info/alternates": f"{_quoted(repository.common / 'objects')}\n",
        }
        for name, text in texts.items():
            (folder / name).write_bytes(os.fsencode(text))
        shutil.copy2(index, folder / "index")
        sources = ((repository.common, _SHARED), (repository.admin, _PRIVATE), (self._seed, _FROM_SETUP))
        for source, names in sources if set_up else sources[:2]:
            for name in names:
                if (source / name).exists():
                    files.copy((source / name).resolve(), folder / name)

    def note_setup(self) -> None:
        """Keep the settings and hooks that `setup` has installed."""
        files.remove(self._seed)
        self._seed.mkdir()
        for name in _FROM_SETUP:
            files.copy(self._folder / name, self._seed / name)

    def visits(self, base: str) -> list[Visit]:
        """Where HEAD has been since the lane was last reset, from its reflog."""
        visits = [Visit("", base, base)]
        for line in files.text(self._folder / "logs/HEAD").split("\n"):
            ids, _, message = line.partition("\t")
            if not (found := _ID.match(ids.partition(" ")[2])) or not found[0].strip("0"):
                continue
            if message.startswith("checkout: "):
                visits.append(Visit(message.rpartition(" to ")[2], found[0], found[0]))
            else:
                visits[-1].left = found[0]
        return visits

    def collect(self, base: str, secrets: Secrets) -> LaneHistory:
        """Copy the lane's commits and its stash to the project's repository, but none that holds a secret."""
        visits = self.visits(base)
        made = [visit.left for visit in visits if visit.left != visit.found]
        made += (line.split(" ")[1] for line in files.text(self._folder / "logs/refs/stash").splitlines())
        heads = [head for head in (visits[-1].left, *self._ids("MERGE_HEAD")) if head != base]
        if not (made or heads):
            return LaneHistory([], [])
        objects = self._folder / "objects"
        both = replace(self._repository, borrowed=_quoted(objects) if objects.is_dir() else "")
        known = [base, *_ID.findall(files.text(self._refs))]
        made, heads = (
            [it for it in ids if _ID.fullmatch(it) and _is_whole(both, it, known)] for ids in (made, heads)
        )
        own = [commit for commit in made if not leaks.in_history(both, secrets, base, commit)]
        merged = _merged(both, base, heads, [*known, *self._ids("FETCH_HEAD")])
        if wanted := _rev_list(both, ["--objects"], [*own, *merged], known):
            pack = both.git.run("pack-objects", "--stdout", "-q", stdin="\n".join(wanted) + "\n")[1]
            self._repository.git("unpack-objects", "-q", stdin=pack)
        return LaneHistory(own, merged)

    def _ids(self, name: str) -> list[str]:
        return _ID.findall(files.text(self._folder / name))

    def _config(self, commit: str) -> str:
        """The lane's git config.

        It reads the user's config through `include.path`, so `git config` in the lane writes only this file.
        """
        settings, sha256 = self._repository.settings, len(commit) > 40
        values = {"core.repositoryformatversion": str(int(sha256))}
        values |= {"extensions.objectformat": "sha256"} if sha256 else {}
        values["include.path"] = str(self._repository.common / "config")
        # These may come from a worktree's own settings, or from a rule on where the repository is.
        values |= {
            key: value
            for key, value in settings.items()
            if re.fullmatch(r"user\.\w+|core\.sparsecheckoutcone", key)
        }
        values |= dict.fromkeys(("core.bare", "core.fsmonitor", "maintenance.auto"), "false")
        values["core.sparseCheckout"] = str(self._repository.sparse).lower()
        values |= {"core.logAllRefUpdates": "true", "gc.auto": "0"}
        if settings.get("core.hookspath", "").startswith(("/", "~", "..")):
            values["core.hooksPath"] = str(self._folder / "hooks")
        pairs = ((key.partition("."), value) for key, value in values.items())
        return "".join(f"[{section}]\n\t{name} = {_quoted(value)}\n" for (section, _, name), value in pairs)


def _merged(repository: Repository, base: str, heads: list[str], theirs: list[str]) -> list[str]:
    """The newest commits from elsewhere, of those in `theirs`, that `heads` have merged and `base` lacks."""
    found = []
    for head in heads:
        lines = _rev_list(repository, ["--boundary"], [head], theirs)
        found += [line[1:] for line in lines if line.startswith("-")] if lines else [head]
    if not found:
        return []
    independent = repository.git("merge-base", "--independent", base, *found).split()
    return [commit for commit in independent if commit != base]


def _is_whole(repository: Repository, commit: str, known: list[str]) -> bool:
    """Whether all of a commit's objects exist. An agent may have pruned some, which must not stop a save."""
    listed = "".join(f"^{name}\n" for name in known)
    walk = ("rev-list", "--objects", "--quiet", commit, "--ignore-missing", "--stdin")
    exists = repository.git.resolve(f"{commit}^{{commit}}") == commit
    return exists and not repository.git.run(*walk, stdin=listed, ok=(0, 128))[0]


def _rev_list(repository: Repository, options: list[str], tips: list[str], known: Iterable[str]) -> list[str]:
    listed = "".join(f"{name}\n" for name in (*tips, *(f"^{name}" for name in known)))
    return repository.git(
        "rev-list", "--no-object-names", "--ignore-missing", *options, "--stdin", stdin=listed
    ).split()


def _quoted(value: str | Path) -> str:
    return '"' + str(value).replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
