"""An ACP agent that does as its script says, for what real agents do only now and then.

Its argument is a JSON object from each method that it implements to a list of moves:

    {"say": TEXT}, {"update": {...}}     sends an update
    {"ask": CALL, "kinds": [...]}        asks for permission, and says the answer
    {"lent": TOOL, "args": {...}}        calls a tool of the MCP server on stdio, and says its result
    {"await": METHOD}                    waits for that message
    {"result": {...}}, {"error": {...}}  responds; further moves come after the response
    {"then": [...]}                      sets the moves for the next request of this method
    {"exit": STATUS}

Every message that it gets is added to `heard.jsonl` in its HOME.
"""

import json
import os
import subprocess
import sys
import time

KINDS = ["allow_always", "allow_once", "reject_always", "reject_once"]


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def receive():
    line = sys.stdin.readline() or sys.exit()
    with open(os.path.expanduser("~/heard.jsonl"), "a") as file:
        file.write(line)
    return json.loads(line)


def update(news):
    send(method="session/update", params={"sessionId": "s1", "update": news})


def say(text):
    update({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}})


def use(server, tool, args):
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": args}}
    env = {it["name"]: it["value"] for it in server["env"]}
    said = subprocess.check_output(
        [server["command"], *server["args"]], input=json.dumps(call).encode(), env=env
    )
    return json.loads(said)["result"]["content"][0]["text"]


def serve(script):
    while request := receive():
        servers = script.setdefault("servers", [])
        servers += request.get("params", {}).get("mcpServers", [])
        for move in script.get(
            request["method"], [{"error": {"code": -32601, "message": "Method not found"}}]
        ):
            match move:
                case {"say": text}:
                    say(text)
                case {"update": news}:
                    update(news)
                case {"ask": call}:
                    options = [{"optionId": it, "name": it, "kind": it} for it in move.get("kinds", KINDS)]
                    params = {"sessionId": "s1", "toolCall": {"toolCallId": "c", **call}, "options": options}
                    send(id="p", method="session/request_permission", params=params)
                    say(receive()["result"]["outcome"].get("optionId", "cancelled") + " ")
                case {"lent": tool, "args": args}:
                    say(use(servers[0], tool, args))
                case {"await": method}:
                    while receive().get("method") != method:
                        pass
                case {"then": moves}:
                    script[request["method"]] = moves
                case {"exit": status}:
                    print("it broke", file=sys.stderr)
                    sys.exit(status)
                case _:
                    send(id=request.get("id"), **move)
                    time.sleep(0.02)  # so that what follows is in another read


if __name__ == "__main__":
    serve(json.loads(sys.argv[1]))
