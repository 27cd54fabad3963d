"""Passes MCP messages between stdio and an address, for an agent that takes no MCP server over HTTP."""

import os
import sys
import urllib.error
import urllib.request

if __name__ == "__main__":
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    headers = {
        "Authorization": "Bearer " + os.environ["FOREPLAN_TOOLS_TOKEN"],
        "Content-Type": "application/json",
        "Accept": "application/json, text/event-stream",
    }
    for line in filter(bytes.strip, sys.stdin.buffer):
        try:
            response = opener.open(urllib.request.Request(sys.argv[1], line, headers))
        except urllib.error.HTTPError as refusal:  # its body is the protocol's own error
            response = refusal
        with response:
            if reply := response.read():
                sys.stdout.buffer.write(reply + b"\n")
                sys.stdout.buffer.flush()
