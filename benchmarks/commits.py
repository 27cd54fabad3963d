"""How near the critical path real code work runs, when steps share files and checks are slow.

    python benchmarks/commits.py REPOSITORY... [--end REV] [--overlap hold]
    python benchmarks/commits.py --module

With a repository, its last 16 commits become steps, with only the edges that git needs to merge them. A
scripted agent takes 4 s to apply each, and its check takes 3 s. The branch must end with the real tree.
With --module, eight steps change one file: 2 s of work and a 4 s check each. Every step has a lane.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

from foreplan import Plan, Project

IDENTITY = ("-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com")
TARGETS = {"history": 1.3, "module": 1.4}


def git(folder, *args, check=True):
    done = subprocess.run(["git", *IDENTITY, *args], cwd=folder, text=True, capture_output=True, check=check)
    return done.stdout.strip() if done.returncode == 0 else None


def changed(folder, commit):
    return git(folder, "diff", "--name-only", "--no-renames", "-z", f"{commit}^", commit).split("\0")[:-1]


def edges(folder, commits):
    """For each commit, the earlier ones without which its change does not merge."""

    @cache
    def applied(chosen):
        """The tree of the base with these commits' changes, or None if one conflicts."""
        if not chosen:
            return f"{commits[0]}^^{{tree}}"
        if (before := applied(chosen[:-1])) is None:
            return None
        last = commits[chosen[-1]]
        ours = git(folder, "commit-tree", before, "-p", f"{last}^", "-m", "ours")
        theirs = git(folder, "commit-tree", f"{last}^{{tree}}", "-p", f"{last}^", "-m", "theirs")
        return git(folder, "merge-tree", "--write-tree", ours, theirs, check=False)

    files, needs = [set(changed(folder, commit)) for commit in commits], []
    for index in range(len(commits)):
        kept = {earlier for earlier in range(index) if files[earlier] & files[index]}
        for earlier in sorted(kept, reverse=True):
            rest = kept - {earlier}
            if applied((*sorted(rest.union(*(needs[it] for it in rest))), index)):
                kept = rest
        needs.append(kept.union(*(needs[it] for it in kept)))
    return needs


def history(source, folder, end, count):
    git(".", "clone", "--quiet", "--shared", "--no-checkout", source, folder)
    commits = git(folder, "rev-list", "--first-parent", f"--max-count={4 * count}", end).split()
    commits = [commit for commit in commits if changed(folder, commit)][:count][::-1]
    git(folder, "checkout", "--quiet", "-B", "benchmark", f"{commits[0]}^")
    names, depth = [f"c{commit[:12]}" for commit in commits], []
    steps = []
    for name, commit, needs in zip(names, commits, edges(folder, commits), strict=True):
        depth.append(1 + max((depth[it] for it in needs), default=0))
        needed = [names[it] for it in sorted(needs)]
        steps.append({"id": name, "writes": changed(folder, commit), "needs": needed, "check": ["sleep 3"]})
    pick = 'git cherry-pick --no-commit --mainline 1 "${FOREPLAN_STEP#c}" && echo Done'
    return steps, f"sleep 4; {pick}", 7 * max(depth), git(folder, "rev-parse", f"{commits[-1]}^{{tree}}")


def module(folder):
    folder.mkdir()
    text = "".join(f"def f{number}():\n    return None\n\n\n" for number in range(8))
    (folder / "module.py").write_text(text)
    git(folder, "init", "--quiet")
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--message", "Start")
    steps = [{"id": f"f{number}", "writes": ["module.py"], "check": ["sleep 4"]} for number in range(8)]
    edit = 'sed -i "/^def $FOREPLAN_STEP(/{n;s/None/True/}" module.py && echo Done'
    return steps, f"sleep 2; {edit}", 6, None


def measure(name, folder, made, overlap):
    steps, script, critical, tree = made
    plan = Plan.from_dict({"title": name, "on_failure": "stop", "overlap": overlap, "steps": steps})
    agents = {"script": {"command": ["sh", "-c", f"cat > /dev/null; {script}"]}}
    with Project(folder, lanes=len(steps), agents=agents, roles={"executor": "script"}) as project:
        project.approve(plan, by="benchmark")
        began = time.perf_counter()
        result = project.run(plan)
        seconds = time.perf_counter() - began
    assert result.state == "done", result.reason
    assert tree in (None, git(folder, "rev-parse", f"{result.branch}^{{tree}}")), "the tree differs"
    print(f"{name}: {seconds:.1f} s, critical path {critical} s, ratio {seconds / critical:.2f}")
    return seconds / critical


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("repositories", nargs="*", type=Path)
    parser.add_argument("--module", action="store_true")
    parser.add_argument("--end", default="HEAD", help="the last of the commits")
    parser.add_argument("--commits", type=int, default=16)
    parser.add_argument("--overlap", choices=("merge", "hold"), default="merge")
    options, missed = parser.parse_args(), False
    if not (options.repositories or options.module):
        parser.error("give a repository, or --module")
    for source in [*options.repositories, *[None] * options.module]:
        with tempfile.TemporaryDirectory() as base:
            os.environ.update(
                XDG_CACHE_HOME=f"{base}/cache", FOREPLAN_STATE=f"{base}/state", FOREPLAN_MODEL="none"
            )
            folder = Path(base, "project")
            made = (
                history(source.resolve(), folder, options.end, options.commits) if source else module(folder)
            )
            ratio = measure(str(source or "one module"), folder, made, options.overlap)
        missed |= ratio > TARGETS["history" if source else "module"]
    return missed


if __name__ == "__main__":
    sys.exit(main())
