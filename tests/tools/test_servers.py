import asyncio
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support import mcp_tools_server
from support.attempts import attempt, cancelled, executor, lives, until
from support.runs import python

from foreplan.core.config import Config
from foreplan.errors import ForeplanError
from foreplan.tools.toolbox import Toolbox

COMMAND = [sys.executable, mcp_tools_server.__file__]


def toolbox_for(folder, **servers):
    return closing(Toolbox(folder, Config(mcp=servers)))


def caller(folder, toolbox):
    local = executor(folder, toolbox=toolbox)
    return lambda name, **args: asyncio.run(local.execute(attempt(folder, {"tool": name}, args=args)))


def effects(toolbox):
    return {name: spec.effect for name, spec in toolbox.specs().items()}


def test_a_server_on_stdio(tmp_path, monkeypatch):
    monkeypatch.setenv("GIVEN", "token")
    monkeypatch.setenv("WITHHELD", "secret")
    with toolbox_for(tmp_path, t={"command": COMMAND, "env": {"TOKEN": "a ${GIVEN}"}}) as toolbox:
        call = caller(tmp_path, toolbox)
        assert effects(toolbox) == dict.fromkeys(["t.add", "t.who", "t.fail", "t.die", "t.hang"], "once")
        assert call("t.add", a=1, b=2).output == {"sum": 3}
        assert call("t.add", a="one").result == "failed"
        failed = call("t.fail")
        assert failed.result == "unknown" and "no luck" in failed.reason
        assert call("t.who", code="7").result == "failed"
        who = call("t.who", word="Zoë").output  # Python cannot read this argument's pattern
        assert who["env"]["TOKEN"] == "a token" and "WITHHELD" not in who["env"]

        async def cancel_a_call():
            hang = attempt(tmp_path, {"tool": "t.hang"}, args={"touch": "started"})
            task = asyncio.create_task(executor(tmp_path, toolbox=toolbox).execute(hang))
            await until((tmp_path / "started").exists)
            await cancelled(task)

        asyncio.run(cancel_a_call())
        assert call("t.who").output["pid"] == who["pid"]
    assert not lives(who["pid"])


def test_only_a_connection_lost_during_a_call_leaves_it_unknown(tmp_path):
    with toolbox_for(tmp_path, t={"command": COMMAND}) as toolbox:
        call = caller(tmp_path, toolbox)
        assert call("t.die").result == "unknown"
        pid = call("t.who").output["pid"]
        os.kill(pid, signal.SIGKILL)
        asyncio.run(until(lambda: not lives(pid)))
        assert call("t.who").result == "retry"
        assert call("t.who").result == "ok"


def test_a_server_over_http(tmp_path, monkeypatch):
    monkeypatch.setenv("GIVEN", "token")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        server = subprocess.Popen([*COMMAND, str(listener.fileno())], pass_fds=[listener.fileno()])
    config = {"url": url, "headers": {"Authorization": "Bearer ${GIVEN}"}, "trust_hints": True}
    try:
        with toolbox_for(tmp_path, t=config | {"effects": {"fail": "read", "add": "once"}}) as toolbox:
            call = caller(tmp_path, toolbox)
            assert list(effects(toolbox).values()) == ["once", "idempotent", "read", "once", "once"]
            assert call("t.who").output["header"] == "Bearer token"
            misspelt = toolbox_for(tmp_path, t=config | {"effects": {"ad": "read"}})
            with misspelt as other, pytest.raises(ForeplanError, match='Did you mean "add"'):
                other.specs()
            assert call("t.die").result == "unknown"
            server.wait()
            assert call("t.add", a=1).result == "retry"
    finally:
        server.kill()
        server.wait()


@pytest.mark.parametrize(
    ("config", "result", "message"),
    [
        ({"command": ["no-such-server"]}, "retry", "no-such-server"),
        ({"command": ["sh", "-c", "echo bad flag >&2"]}, "retry", "bad flag"),
        ({"command": COMMAND, "env": {"A": "${UNSET}"}}, "refused", "UNSET, which is not set"),
    ],
)
def test_failing_to_connect_says_that_nothing_happened(tmp_path, config, result, message):
    with toolbox_for(tmp_path, t=config) as toolbox:
        assert toolbox.specs(["another"]) == {} and toolbox.lendable() == []
        with pytest.raises(ForeplanError, match=message):
            toolbox.specs(["t.add"])
        outcome = caller(tmp_path, toolbox)("t.add")
        assert outcome.result == result and message in outcome.reason


def test_a_server_that_exits_at_a_method_it_does_not_know(tmp_path):
    old = 'read -r line; case $line in *server/discover*) exit 1;; esac; { echo "$line"; cat; } | "$@"'
    with toolbox_for(tmp_path, t={"command": ["sh", "-c", old, "sh", *COMMAND]}) as toolbox:
        assert caller(tmp_path, toolbox)("t.add", a=1, b=2).output == {"sum": 3}


def test_what_a_server_prints_shows_no_secret_and_no_traceback(tmp_path, monkeypatch):
    monkeypatch.setenv("GIVEN", "hunter2")
    (tmp_path / "foreplan.toml").write_text(
        'secrets = ["GIVEN"]\n[mcp.t]\nenv = { A = "${GIVEN}" }\n'
        'command = ["sh", "-c", "read -r line; echo using $A; echo bad key $A >&2"]'
    )
    (tmp_path / "p.md").write_text("# P\n## Steps\n### a: Add\n- tool: t.add\n")
    check = "from foreplan.cli import main; main(['check', 'p.md'])"
    printed, _ = python(tmp_path, check, stdout=subprocess.PIPE, stderr=subprocess.STDOUT).communicate()
    assert "bad key [redacted]" in printed and "hunter2" not in printed and "Traceback" not in printed


class Streaming(BaseHTTPRequestHandler):
    """Answers as a stream of events, and cuts the connection of a call that asks for that."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        method, params = request["method"], request.get("params", {})
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "t", "version": "1"}}
        result = {
            "initialize": {"protocolVersion": "2025-06-18", **about},
            "tools/list": {"tools": [{"name": "pay", "inputSchema": {"type": "object"}}]},
            "tools/call": {"content": [{"type": "text", "text": "x" * 2**21}]},
        }.get(method)
        self.send_response(401 if not self.headers["key"] else 200 if result else 400)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        self.server.methods.append(method)
        if result and self.headers["key"] and not params.get("arguments"):
            event = json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result})
            self.wfile.write(f"data: {event}\n\n".encode())


def test_a_server_that_streams(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Streaming) as server:
        server.methods, url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            with toolbox_for(tmp_path, t={"url": url, "headers": {"key": "k"}}, u={"url": url}) as toolbox:
                call = caller(tmp_path, toolbox)
                assert len(call("t.pay").output) == 2**21
                assert call("t.pay", cut=True).result == "unknown"
                assert server.methods.count("tools/call") == 2
                assert "HTTP 401" in call("u.pay").reason
        finally:
            server.shutdown()


def test_the_real_git_server(tmp_path, monkeypatch):
    if not shutil.which("mcp-server-git") and not os.environ.get("FOREPLAN_TEST_ALL"):
        pytest.skip("mcp-server-git is not installed")
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    (tmp_path / "new.txt").write_text("x")
    with toolbox_for(tmp_path, git={"command": ["mcp-server-git"], "trust_hints": True}) as toolbox:
        lent = {spec.name for spec in toolbox.lendable()}
        assert "git.git_status" in lent and "git.git_commit" not in lent
        assert "new.txt" in asyncio.run(toolbox.read("git.git_status", {"repo_path": str(tmp_path)}))
        assert (
            caller(tmp_path, toolbox)("git.git_add", repo_path=str(tmp_path), files=["new.txt"]).result
            == "ok"
        )
    assert subprocess.check_output(["git", "ls-files"], cwd=tmp_path) == b"new.txt\n"
