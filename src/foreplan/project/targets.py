"""A run's *target* is the database, account or cluster that its variables select.

A run keeps the target that it began on, though the shell that resumes it may point at another. So each such
variable is recorded as a *mark*: a keyed hash of its value. The key is kept out of the events, since a value
such as "staging" could be guessed from any plain hash.
"""

from __future__ import annotations

import hmac
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from stat import S_ISREG

from foreplan.core import events as ev
from foreplan.core.config import Config, McpConfig
from foreplan.core.lifecycle import JUDGING, OPEN
from foreplan.core.state import Run
from foreplan.errors import ForeplanError
from foreplan.plan import shell
from foreplan.plan.catalogue import ToolSpec, tools_of
from foreplan.plan.model import command_of
from foreplan.plan.plan import Plan
from foreplan.plan.words import listing
from foreplan.project.pins import environment_pins
from foreplan.settings import environments
from foreplan.settings.environments import EVERYDAY, PASSWORD
from foreplan.settings.secrets import is_secret
from foreplan.views.wording import command

# Programs read these unasked, to choose a database, an account or a cluster.
_USUAL = re.compile(
    r"PG(?!PASSWORD|SSLPASSWORD|APPNAME|CONNECT_TIMEOUT|_COLOR)\w+"
    r"|(\w+_)?(DATABASE|DB|POSTGRES|POSTGRESQL|MYSQL|MONGO|MONGODB|REDIS|AMQP|BROKER|ELASTICSEARCH)"
    r"_(URL|URI|DSN|HOST|PORT|NAME|DB|DATABASE)|MYSQL_(TCP|UNIX)_PORT|SQLCMD(SERVER|DBNAME)|ORACLE_SID"
    r"|AWS_((DEFAULT_)?(PROFILE|REGION)|ENDPOINT_URL\w*|ROLE_ARN|(CONFIG|SHARED_CREDENTIALS)_FILE)"
    r"|CLOUDSDK_(CORE_PROJECT|ACTIVE_CONFIG_NAME|CONFIG)|(GOOGLE|GOOGLE_CLOUD|GCLOUD)_PROJECT"
    r"|(AZURE|ARM)_(SUBSCRIPTION|TENANT)_ID|AZURE_CONFIG_DIR|KUBECONFIG|HELM_(KUBECONTEXT|NAMESPACE)"
    r"|DOCKER_(HOST|CONTEXT)|TF_(WORKSPACE|DATA_DIR)|PULUMI_STACK|ANSIBLE_INVENTORY|GH_(REPO|HOST)"
    r"|(VAULT|NOMAD)_(ADDR|NAMESPACE)|CONSUL_HTTP_ADDR|HEROKU_APP|FLY_APP"
    r"|(RAILS|RACK|NODE|MIX|APP)_ENV|DJANGO_SETTINGS_MODULE"
)
# A script or a tool file names many variables, most of them harmless, so only those named like these count.
_AIMING = re.compile(
    rb"\b[A-Z][A-Z0-9_]*_(?:URL|URI|DSN|HOST|ENDPOINT|BUCKET|REGION|ACCOUNT|CLUSTER|STAGE|TARGET)\b"
)
_SCRIPT = re.compile(r"(?<![\w./$-])(?:[\w./-]+\.(?:sh|bash|py|rb|pl|[cm]?[jt]s)|\./[\w./-]+)(?![\w./-])")
# Packages that use a default target when a variable is unset, keyed by the prefix of their variables.
_CLIENTS = {
    "PG": "psycopg psycopg2 psycopg_pool asyncpg sqlalchemy",
    "AWS_": "boto3 botocore aioboto3 aiobotocore s3fs",
    "GOOGLE_": "google",
    "KUBECONFIG": "kubernetes",
    "DOCKER_": "docker",
    "VAULT_": "hvac",
}
# The password in a URL or a connection string. A user's name stays, since some hosts tell tenants by it.
_LOGIN = re.compile(r"(://[^:/@]*):[^/]*(?=@)|\b(?:password|pwd)=(?:'[^']*'|[^\s&;]*)", re.I)
_UNSET, _SET = "", "set"  # marks without a hash: for a secret, we record only whether it is set


class Hasher:
    def __init__(self, config: Config, root: Path, key: bytes) -> None:
        self.config, self.root, self._key = config, root, key

    def mark(self, *texts: str) -> str:
        return hmac.digest(self._key, os.fsencode("\0".join(texts)), "sha256")[:12].hex()


def observe(
    hasher: Hasher, plans: Iterable[Plan], environment: str | None, salt: str, also: Iterable[str] = ()
) -> dict[str, str]:
    """A mark for each variable that matters to these plans, as it is in this process."""
    config = hasher.config
    written, filled = environments.written(config, environment), environments.variables(config, environment)
    usual = filter(_USUAL.fullmatch, (*os.environ, *written))
    marks = {}
    for name in sorted({*usual, *also, *(name for plan in plans for name in _named(hasher, plan))}):
        if EVERYDAY.fullmatch(name) or (name in written and not environments.references(written[name])):
            continue  # the approval pins what foreplan.toml says
        value = filled.get(name, os.environ.get(name))
        secret = is_secret(config, name) or bool(environments.secret_references(written.get(name, "")))
        if value is None:
            marks[name] = _UNSET
        elif (aim := _aim(name, value, secret)) is None:
            marks[name] = _SET
        else:
            marks[name] = hasher.mark(salt, name, aim)
    return marks


def _aim(name: str, value: str, secret: bool) -> str | None:
    """The part of a value that selects a target, without any password. None if the whole is a secret."""
    if PASSWORD.fullmatch(name):
        return None
    bare = _LOGIN.sub(r"\1", value)
    return None if secret and bare == value and not _USUAL.fullmatch(name) else bare


def _named(hasher: Hasher, plan: Plan) -> Iterator[str]:
    parts = [(part.args, part.check) for part in (*plan.assumptions, plan.acceptance) if part]
    parts.append((None, plan.check))
    for step in plan.steps:
        if step.run is not None:
            parts.append(
                (step.args, (step.run, command_of(step, "undo") or "", command_of(step, "probe") or ""))
            )
        if step.check:
            parts.append((step.args, step.check))
    in_file = cache(lambda name: _aiming_in(os.path.join(hasher.root, name)))
    for args, commands in parts:
        for text in commands:
            names = [*shell.variables(text)] if "$" in text else []
            if "." in text:
                names += (name for file in _SCRIPT.findall(text) for name in in_file(file))
            yield from (name for name in names if name not in (args or ()))
    if hasher.config.tools and any(step.tool for step in plan.steps):
        yield from (name for file in hasher.config.tools for name in in_file(file))


def _aiming_in(path: str) -> set[str]:
    """The variables in a file whose names say that they choose a target."""
    with suppress(OSError, ValueError):
        found = os.stat(path)
        if S_ISREG(found.st_mode) and found.st_size < 2**20:  # a larger one is a program or a bundle
            return _scanned(path, found.st_mtime_ns, found.st_size)
    return set()


@lru_cache(maxsize=256)
def _scanned(path: str, *version: int) -> set[str]:
    """Cached, since a batch starts thousands of runs on the same files."""
    return {name.decode() for name in _AIMING.findall(Path(path).read_bytes())}


def differing(recorded: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """Describe each variable that has changed. A `_USUAL` variable with no recorded mark was unset."""
    found = []
    for name, mark in now.items():
        before = recorded.get(name, _UNSET if _USUAL.fullmatch(name) else mark)
        if before != mark and not (before and mark and _SET in (before, mark)):
            found.append(
                f"{name} {'has changed' if before and mark else 'is now set' if mark else 'is now unset'}"
            )
    return found


def _now(hasher: Hasher, run: Run, digests: Iterable[str]) -> dict[str, str]:
    plans = (run.plans[digest] for digest in digests)
    return observe(hasher, plans, run.start.environment, run.start.nonce, run.variables or ())


def unrecorded(hasher: Hasher, run: Run, digests: Iterable[str]) -> ev.VariablesRecorded | None:
    """An event that marks the variables which these versions newly use, or all if the run has no marks."""
    known, now = run.variables, _now(hasher, run, run.digests if run.variables is None else digests)
    if known is not None:
        now = {name: mark for name, mark in now.items() if name not in known and not _USUAL.fullmatch(name)}
    return ev.VariablesRecorded(variables=now) if now or known is None else None


def changes(hasher: Hasher, run: Run) -> list[str]:
    """How this process would aim the run elsewhere. Raises if it cannot supply the run's environment."""
    name = run.start.environment
    if name is not None and name not in hasher.config.environments:
        raise ForeplanError(
            f'run {run.id} is in the environment "{name}", which foreplan.toml no longer has\n'
            f"  Nothing was done. Put [environments.{name}] back."
        )
    environments.require_set(hasher.config, name)
    found = [] if run.variables is None else differing(run.variables, _now(hasher, run, run.digests))
    pin = f"variables:{name}"
    approved = [run.pins, *(stream.approval.pins for stream in run.streams.values() if stream.approval)]
    if name is not None and environment_pins(hasher.config, name)[pin] not in (
        it.get(pin) for it in approved
    ):
        found.append(f"the variables of [environments.{name}] have changed")
    return found


def require_same(hasher: Hasher, run: Run) -> None:
    """Call before anything runs for the run: a step, a check, a probe, a clean-up or an undo."""
    if found := changes(hasher, run):
        raise ForeplanError(
            f"since run {run.id} began, {listing(found)}, so it might act on another target\n"
            "  Nothing was done. Repeat this with the variables as they were.\n"
            f"  Or, if the run should go on with them as they are now: {command('retarget', run.id)}"
        )


def require_unshadowed(
    config: Config, tools: Mapping[str, ToolSpec], plans: Iterable[Plan], environment: str | None
) -> None:
    """Refuse tools that would miss the environment's variables, since they see this process's instead."""
    wanted = environments.variables(config, environment)
    differing = [name for name, value in wanted.items() if os.environ.get(name) != value]
    for tool in dict.fromkeys(name for plan in plans for name in tools_of(plan) if name in tools):
        if (server := config.mcp.get(prefix := tool.partition(".")[0])) is not None:
            if clashes := _withheld(server, wanted):
                raise ForeplanError(
                    f'MCP server "{prefix}" would not get {listing(clashes)} as "{environment}" has it\n'
                    f"  Nothing was done. Have [mcp.{prefix}] take the value from the shell, "
                    "and set it there as the environment does."
                )
        elif clashes := _missed(differing, *tools[tool].shell_bound()):
            raise ForeplanError(
                f'this shell and the environment "{environment}" differ in {listing(clashes)}, '
                f"and {tool} would see only the shell's\n"
                "  Nothing was done. Have the tool, and any undo or probe, take `ctx` and read `ctx.env`.\n"
                f"  Or set {listing(clashes)} in the shell as the environment does."
            )


def _withheld(server: McpConfig, wanted: Mapping[str, str]) -> list[str]:
    """The `wanted` variables for which the server would get another value: the shell's, or its own."""
    texts = (*server.env.values(), *server.headers.values())
    given = {name: os.environ.get(name) for text in texts for name in environments.references(text)}
    given |= {name: text for name, text in server.env.items() if not environments.references(text)}
    return [name for name, value in wanted.items() if given.get(name, value) != value]


def _missed(differing: Iterable[str], ignores_env: bool, uses: set[str]) -> list[str]:
    """The variables for lack of which code that mentions the names `uses` could reach another target."""

    def could_matter(name: str) -> bool:
        if os.environ.get(name):  # any library may read it, so the tool's own code cannot rule that out
            return not EVERYDAY.fullmatch(name)
        clients = (it for start, names in _CLIENTS.items() if name.startswith(start) for it in names.split())
        return bool(_USUAL.fullmatch(name)) and not uses.isdisjoint(("subprocess", *clients))

    return [name for name in differing if name in uses or (ignores_env and could_matter(name))]


def has_loose_ends(run: Run, cleaning: bool) -> bool:
    """Whether ending a cancelled run could run a command or tool. `cleaning` says that `always` steps run."""
    if run.active or run.undo is not None or (cleaning and run.cleanups):
        return True
    return any(
        node.state == "in_doubt"
        or node.attempts.alive
        or (node.child is not None and node.child.rollback is not None)
        or (node.state in OPEN and node.next in (*JUDGING, "probe"))
        for node in run.nodes.values()
    )


def retargeted(hasher: Hasher, run: Run, by: str) -> ev.Retargeted | None:
    """The event that moves the run to this process's variables, or None if they have not changed."""
    if not (found := changes(hasher, run)):
        return None
    pins = environment_pins(hasher.config, run.start.environment)
    pins = {name: pin for name, pin in pins.items() if name.startswith("variables:")}
    return ev.Retargeted(by=by, changes=found, variables=_now(hasher, run, run.digests), pins=pins)
