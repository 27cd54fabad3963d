"""How each coding agent is started, and what its stream of JSON events means."""
