"""Ways to reach a model: the built-in agent, the coding agents and any command."""
