"""The public API, and the wiring of all the parts behind it."""

from foreplan.project.api import Project

__all__ = ["Project"]
