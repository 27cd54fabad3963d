"""Foreplan for coding agents: an MCP server, and in `skill/` an Agent Skill with the plan's JSON Schema."""
