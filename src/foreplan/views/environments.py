"""An environment, as a review shows it."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class EnvironmentReview:
    name: str
    variables: dict[str, str]  # a secret stands as its `${NAME}`, or as [redacted]
    unset: tuple[str, ...]  # the variables that it needs and this process lacks, so that no run could start
    confirm: bool
    gated: tuple[str, ...]  # the plan's steps that `confirm` gates
    after: str | None
    after_met: bool  # this version has finished there, or need not
