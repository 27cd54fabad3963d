"""A stand-in for GitHub on loopback, for the real `gh` to call.

Each request, and each field of each reply, is held to GitHub's published REST description or GraphQL schema.
"""

import json
import re
import ssl
import subprocess
import threading
from functools import cache
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

import graphql
import jsonschema

TOKEN = "dummy-token"


class Description:
    def __init__(self, rest, schema):
        self._rest = json.loads(rest.read_text())
        self.graph = graphql.build_schema(schema.read_text(), assume_valid=True)

    def _followed(self, part):
        while "$ref" in part:
            *_, kind, name = part["$ref"].split("/")
            part = self._rest["components"][kind][name]
        return part

    @cache  # noqa: B019
    def operation(self, method, path):
        for template, methods in self._rest["paths"].items():
            if method in methods and re.fullmatch(re.sub(r"\{[^}]+\}", "[^/]+", template), path):
                return methods[method]
        raise AssertionError(f"GitHub has no {method} {path}")

    def check_request(self, operation, query, body):
        parameters = map(self._followed, operation.get("parameters", ()))
        allowed = {it["name"]: it["schema"] for it in parameters if it["in"] == "query"}
        for name, value in query.items():
            jsonschema.validate(int(value) if value.isdigit() else value, allowed[name])
        if body is not None:
            schema = operation["requestBody"]["content"]["application/json"]["schema"]
            jsonschema.validate(body, schema | {"additionalProperties": False})

    def check_reply(self, operation, status, reply):
        described = self._followed(operation["responses"][str(status)])
        if "content" in described:
            self._check(reply, described["content"]["application/json"]["schema"])

    def _check(self, value, schema):
        """A reply may leave fields out, and invent none."""
        schema = self._followed(schema)
        if value is None:
            assert schema.get("nullable"), schema
        elif isinstance(value, dict):
            for name, inner in value.items():
                self._check(inner, schema["properties"][name])
        elif isinstance(value, list):
            for inner in value:
                self._check(inner, schema["items"])
        else:
            jsonschema.validate(value, {key: schema[key] for key in ("type", "enum") if key in schema})


class GitHub:
    """The repository o/r. Lists come one item to a page."""

    def __init__(self, description, folder):
        self.description, self.faults, self.requests = description, [], []
        self.pulls, self.threads, self.lists, self.permissions = [], [], {}, {}
        self.log, self.head, self.lose_reply = "", lambda ref: "0" * 40, False
        self.certificate, key = folder / "certificate.pem", folder / "key.pem"
        make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=127.0.0.1"
        names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", self.certificate]
        subprocess.run([*make.split(), *names], check=True, capture_output=True)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self.certificate, key)
        self._server = HTTPServer(("127.0.0.1", 0), type("Handler", (_Handler,), {"github": self}))
        self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.host = f"127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()

    def answer(self, method, url, body):
        """The status, the reply, and any headers."""
        path, query = urlsplit(url).path, dict(parse_qsl(urlsplit(url).query))
        if path == "/api/graphql":
            return 200, self._graphql(body), {}
        if path == "/log":
            return 200, self.log, {}
        path = path.removeprefix("/api/v3")
        self.requests.append((method, path))
        operation = self.description.operation(method.lower(), path)
        self.description.check_request(operation, query, body)
        status, reply, headers = self._rest(method, path.removeprefix("/repos/o/r/").split("/"), query, body)
        if status < 500:
            self.description.check_reply(operation, status, reply)
        return status, reply, headers

    def _rest(self, method, path, query, body):
        match method, path:
            case "POST", ["pulls"]:
                if any(it["state"] == "open" and it["head"]["ref"] == body["head"] for it in self.pulls):
                    return 422, {"message": "Validation Failed", "errors": [{"message": "It exists"}]}, {}
                number, repo = len(self.pulls) + 1, {"full_name": "o/r"}
                head = {"ref": body["head"], "sha": self.head(body["head"]), "repo": repo}
                pull = {"number": number, "html_url": f"https://{self.host}/o/r/pull/{number}", "head": head}
                pull |= {"state": "open", "merged_at": None, "base": {"ref": body["base"]}}
                self.pulls.append(pull | {"title": body["title"], "body": body["body"]})
                return (502, {"message": "Bad Gateway"}, {}) if self.lose_reply else (201, self.pulls[-1], {})
            case "GET", ["pulls"]:
                asked = (query["state"], query["head"])
                return self._page(
                    [it for it in self.pulls if (it["state"], f"o:{it['head']['ref']}") == asked], query
                )
            case _, ["pulls", number]:
                self.pulls[int(number) - 1] |= body or {}
                return 200, self.pulls[int(number) - 1], {}
            case "GET", ["collaborators", user, "permission"]:
                if user not in self.permissions:
                    return 404, {"message": "Not Found"}, {}
                return 200, {"permission": self.permissions[user]}, {}
            case "GET", ["actions", "jobs", _, "logs"]:
                return 302, "", {"Location": f"https://{self.host}/log"}
        status, items, headers = self._page(self.lists.get(path[-1], []), query)
        within = {"status": "statuses", "check-runs": "check_runs"}.get(path[-1])
        return status, {within: items} if within else items, headers

    def _page(self, items, query):
        page = int(query["page"])
        more = {"Link": f'<https://{self.host}/?page={page + 1}>; rel="next"'} if page < len(items) else {}
        return 200, items[page - 1 : page], more

    def _graphql(self, body):
        def threads(info, first, after=None):
            at = int(after or 0)
            more = {"hasNextPage": at + 1 < len(self.threads), "endCursor": str(at + 1)}
            return {"nodes": self.threads[at : at + 1], "pageInfo": more}

        root = {"repository": {"pullRequest": {"reviewThreads": threads}}}
        result = graphql.graphql_sync(
            self.description.graph, body["query"], root, variable_values=body["variables"]
        )
        assert not result.errors, result.errors
        return result.formatted


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Transfer-Encoding") == "chunked":
            while size := int(self.rfile.readline(), 16):
                sent += self.rfile.read(size + 2)[:-2]
            self.rfile.readline()
        try:
            if TOKEN in self.headers.get("Authorization", ""):
                status, reply, headers = self.github.answer(
                    self.command, self.path, json.loads(sent or "null")
                )
            else:
                status, reply, headers = 401, {"message": "Bad credentials"}, {}
        except Exception as fault:
            self.github.faults.append(fault)
            status, reply, headers = 500, {"message": repr(fault)}, {}
        text = isinstance(reply, str)
        data = (reply if text else json.dumps(reply)).encode()
        self.send_response(status)
        kind = "text/plain" if text else "application/json"
        for name, value in {"Content-Type": kind, "Content-Length": len(data), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    do_POST = do_PATCH = do_GET

    def log_message(self, *args):
        pass
