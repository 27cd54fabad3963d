"""Where code work happens: git lanes, the run's branch and the sandbox."""

from foreplan.workspace.workspace import Commit, Start, Workspace

__all__ = ["Commit", "Start", "Workspace"]
