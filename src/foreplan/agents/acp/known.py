"""What the protocol leaves open, for the agents that Foreplan knows."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Sequence

from foreplan.agents.dialects import claude, opencode
from foreplan.agents.lending import Loan
from foreplan.agents.protocol import Task
from foreplan.plan.model import Json

COPILOT = "Copilot"
GOOSE_ERROR = "Ran into this error: "
# For an agent that gives no kind, or "other" for every tool, as goose does.
KINDS = {
    **dict.fromkeys(("shell", "bash"), "execute"),
    **dict.fromkeys(("write", "edit"), "edit"),
    **dict.fromkeys(("read", "tree"), "read"),
}
GEMINI_TRUST = "GEMINI_CLI_TRUST_WORKSPACE"


def is_opencode(command: Sequence[str]) -> bool:
    """OpenCode never asks for permission, so it is given its rules and tools as in its headless mode."""
    return os.path.basename(command[0]) == "opencode"


def variables(command: Sequence[str], task: Task, loan: Loan | None) -> dict[str, str]:
    if is_opencode(command):
        return opencode.variables(task, opencode.is_version_1(command[0]), loan)
    if os.path.basename(command[0]) == "gemini" and loan:  # it uses no MCP server in a folder new to it
        return {GEMINI_TRUST: os.environ.get(GEMINI_TRUST, "true")}
    return claude.variables() if any("claude" in word for word in command) else {}


def extensions(task: Task) -> dict[str, Json]:
    """The `_meta` of a new session. Each agent reads only the key with its own name."""
    options = {"settings": claude.settings(task), "strictMcpConfig": True}
    return {
        "claudeCode": {"options": options | ({} if task.writes else {"tools": claude.reading_tools(task)})}
    }


def is_notice(product: str, text: str, message: Json) -> bool:
    """Some programs send their own notices and errors as if the model had said them."""
    if product == COPILOT:
        return re.match(r"(Info|Warning|Error): \S", text) is not None
    if product.startswith("goose"):
        return text.startswith(GOOSE_ERROR)
    return product.endswith("codex-acp") and message is None


def is_failure(product: str, update: dict[str, Json]) -> bool:
    """Whether an update says that the turn has failed. Such a turn still ends like a good one."""
    match update:
        case {"_meta": {"codex": {"threadStatus": {"type": "systemError"}}}}:
            return True
        case {"sessionUpdate": "agent_message_chunk", "content": {"text": str(text)}}:
            return is_notice(product, text, "") and text.startswith(("Error: ", GOOSE_ERROR))
    return False


def tool_name(call: dict[str, Json]) -> str:
    """What the agent calls a tool, which some say only in an extension."""
    match call:
        case {"_meta": {"gemini-cli": {"mcp": {"server_name": server, "tool_name": tool}}}}:
            return f"{server}/{tool}"
        case {"_meta": {"goose": {"toolCall": {"toolName": str(tool)}}}}:
            return tool.removeprefix("developer__")
    return str(call.get("name", ""))


def mode(task: Task, offered: Collection[str]) -> str | None:
    """The mode in which the agent asks before it acts. Many start in one where they decide for themselves."""
    if "agent-full-access" in offered:  # Codex, whose modes are its sandboxes. None can start inside ours.
        if task.place.wrapper:
            return "agent-full-access"
        return "workspace-write" if task.writes else "read-only"
    return next((name for name in ("default", "manual", "approve") if name in offered), None)
