"""The public API, and the wiring of the components behind it."""
