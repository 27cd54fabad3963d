"""Reading shell commands, without running them."""

from foreplan.plan.shell.names import GIT_REPOSITORY, mentions, variables

__all__ = ["GIT_REPOSITORY", "mentions", "variables"]
