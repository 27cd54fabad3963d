"""Where code work happens: git lanes, the run's branch and the sandbox."""

from foreplan.workspace.workspace import NotReadOnly, SetupFailed, Workspace

__all__ = ["NotReadOnly", "SetupFailed", "Workspace"]
