"""The tools that plans call: Python functions and MCP servers."""
