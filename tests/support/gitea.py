"""A real Gitea on loopback, with a few users. In a `repository`, bob may write and eve may not."""

import itertools
import os
import subprocess

import httpx2
from support.cli import until
from support.network import free_port

PASSWORD = "not-a-real-password"
SETTINGS = """\
RUN_USER = {user}
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[repository.pull-request]
DELAY_CHECK_FOR_INACTIVE_DAYS = -1
[cron]
ENABLED = false
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
[log]
LEVEL = Warn
"""


class Gitea:
    def __init__(self, program, folder):
        port, self._names = free_port(), itertools.count(1)
        self.url = f"http://127.0.0.1:{port}"
        user = subprocess.check_output(["/usr/bin/id", "-un"], text=True).strip()
        (folder / "app.ini").write_text(SETTINGS.format(user=user, folder=folder, port=port))
        command = [program, "--config", folder / "app.ini", "--work-path", folder]
        options = {"env": {"PATH": os.defpath, "HOME": str(folder), "USER": user}, "cwd": folder}
        self._client = httpx2.Client(base_url=f"{self.url}/api/v1/", trust_env=False, timeout=60)
        with (folder / "log.txt").open("w") as log:
            self.process = subprocess.Popen([*command, "web"], stdout=log, stderr=log, **options)
        try:
            until(self._is_up)
            admin = ["--username", "root1", "--password", PASSWORD, "--email", "root1@example.com", "--admin"]
            subprocess.run(
                [*command, "admin", "user", "create", *admin], check=True, capture_output=True, **options
            )
            self._tokens = {}
            for name in ("ada", "bob", "eve", "kim"):
                account = {"username": name, "password": PASSWORD, "email": f"{name}@example.com"}
                self._send(
                    "POST", "admin/users", account | {"must_change_password": False}, auth=("root1", PASSWORD)
                )
                asked = {"name": "tests", "scopes": ["all"]}
                self._tokens[name] = self._send("POST", f"users/{name}/tokens", asked, auth=(name, PASSWORD))[
                    "sha1"
                ]
        except BaseException:
            self.stop()
            raise

    def _is_up(self):
        assert self.process.poll() is None, "Gitea has exited"
        try:
            return self._client.get("version").is_success
        except httpx2.TransportError:
            return False

    def stop(self):
        self._client.close()
        self.process.kill()
        self.process.wait()

    def token(self, user):
        return self._tokens[user]

    def request(self, user, method, path, body=None):
        return self._client.request(
            method, path, json=body, headers={"Authorization": f"token {self.token(user)}"}
        )

    def __call__(self, user, method, path, body=None):
        return self._send(method, path, body, headers={"Authorization": f"token {self.token(user)}"})

    def _send(self, method, path, body, **options):
        reply = self._client.request(method, path, json=body, **options)
        assert reply.is_success, (reply.status_code, reply.text)
        return reply.json() if reply.text else None

    def repository(self):
        """A new one of ada's: its path in the API, and the URL that she pushes to."""
        name = f"app{next(self._names)}"
        self("ada", "POST", "user/repos", {"name": name, "default_branch": "main"})
        self("ada", "PUT", f"repos/ada/{name}/collaborators/bob", {"permission": "write"})
        site = self.url.replace("//", f"//ada:{self.token('ada')}@")
        return f"repos/ada/{name}", f"{site}/ada/{name}.git"

    def resolve(self, user, repo, comment):
        """Mark a conversation as resolved. Only the web pages can."""
        with httpx2.Client(base_url=self.url, trust_env=False) as browser:
            browser.post("/user/login", data={"user_name": user, "password": PASSWORD})
            browser.get("/")
            form = {"action": "Resolve", "comment_id": comment, "origin": "timeline"}
            page = f"/{repo.removeprefix('repos/')}/issues/resolve_conversation"
            reply = browser.post(page, data=form | {"_csrf": browser.cookies.get("_csrf", "")})
        assert reply.is_success, reply.status_code
