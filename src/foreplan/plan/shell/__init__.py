"""Reading shell commands, without running them."""

from foreplan.plan.shell.names import mentions, variables

__all__ = ["mentions", "variables"]
