"""From a goal to a plan, and from a failure to a revision."""
