"""The project's one SQLite database: plans, verdicts on them, and every run's events."""

from foreplan.journal.journal import Journal, Verdict

__all__ = ["Journal", "Verdict"]
