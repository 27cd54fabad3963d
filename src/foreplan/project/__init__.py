"""The public API, and the wiring of all the parts behind it."""
