"""Where credentials usually are, and which of them are an agent's own."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from foreplan.workspace import files

_XDG = {
    ".config": "XDG_CONFIG_HOME",
    ".cache": "XDG_CACHE_HOME",
    ".local/share": "XDG_DATA_HOME",
    ".local/state": "XDG_STATE_HOME",
}


@dataclass(frozen=True)
class Login:
    places: str = ""  # each is under the home folder, or absolute, or "$VARIABLE" and perhaps a path in that
    variables: str = ""  # a pattern for the names of variables that hold a secret, or lead to one

    def paths(self) -> Iterator[Path]:
        for place in self.places.split():
            yield from _locate(place)


@dataclass(frozen=True)
class AgentFiles:
    folders: tuple[str, ...]  # where it keeps its login; each entry lists places, and the first set wins
    # The entries of the first folder that would run code or give orders when the user next starts the agent.
    # Only what exists can be made read-only, so a missing one is created: with this text, or as a folder.
    settings: dict[str, str | None] = field(default_factory=dict)
    beside: Login = Login()  # further login files, which the agent only reads, and login variables
    clouds: str = ""  # a pattern for the variables that route the agent through a cloud provider


_CLOUDS = {
    "aws": Login(
        ".aws $AWS_SHARED_CREDENTIALS_FILE $AWS_CONFIG_FILE $AWS_WEB_IDENTITY_TOKEN_FILE",
        r"AWS_(ACCESS_KEY_ID|SECRET_ACCESS_KEY|(SESSION|SECURITY)_TOKEN|CONTAINER_\w+)",
    ),
    "google": Login(
        ".config/gcloud $CLOUDSDK_CONFIG $GOOGLE_APPLICATION_CREDENTIALS .boto",
        r"CLOUDSDK_AUTH_\w+|GOOGLE_(CREDENTIALS|OAUTH_ACCESS_TOKEN)",
    ),
    "azure": Login(".azure $AZURE_CONFIG_DIR", r"(AZURE|ARM)_(CLIENT_SECRET|PASSWORD|ACCESS_KEY)"),
}
# How a variable or a model's name says that an agent reaches its model through a cloud.
_THROUGH = {
    "aws": r"CLAUDE_CODE_USE_BEDROCK\W+(1|true)|amazon-bedrock",
    "google": r"(CLAUDE_CODE_USE_VERTEX|GOOGLE_GENAI_USE_VERTEXAI)\W+(1|true)|google-vertex|vertex-ai",
    "azure": r"CLAUDE_CODE_USE_FOUNDRY\W+(1|true)",
}
_OTHERS = (
    Login(
        ".ssh $SSH_AUTH_SOCK .gnupg $GNUPGHOME .password-store .local/share/keyrings .1password",
        r"SSH_AUTH_SOCK|SSH_AGENT_PID|(SSH|GIT)_ASKPASS|VSCODE_GIT_\w+|OP_(SESSION_\w+|SERVICE_ACCOUNT_TOKEN)",
    ),
    Login(
        ".config/gh $GH_CONFIG_DIR .config/hub .config/glab-cli .config/tea .local/share/forgejo-cli "
        ".config/github-copilot .netrc .git-credentials .config/git/credentials .git-credential-cache "
        ".cache/git/credential",
        r"(GH|GITHUB)_(ENTERPRISE_)?TOKEN|GITHUB_(PAT|PERSONAL_ACCESS_TOKEN)|ACTIONS_\w+_TOKEN"
        r"|(GITEA|FORGEJO|GITLAB|GL|CI_JOB|BITBUCKET)_(ACCESS_)?TOKEN",
    ),
    Login(
        ".kube $KUBECONFIG .docker/config.json $DOCKER_CONFIG/config.json .config/containers/auth.json .oci "
        ".config/doctl .config/hcloud .fly/config.yml .config/.wrangler .config/rclone .s3cfg .vault-token "
        ".terraform.d/credentials.tfrc.json .pulumi/credentials.json .pgpass $PGPASSFILE .pg_service.conf",
        r"(VAULT|DIGITALOCEAN_ACCESS|HCLOUD|FLY_API|CLOUDFLARE_API|PULUMI_ACCESS|VERCEL)_TOKEN|TF_TOKEN_\w+",
    ),
    Login(  # for publishing packages
        ".pypirc .cargo/credentials.toml .cargo/credentials .gem/credentials .cache/huggingface/token",
        r"TWINE_PASSWORD|UV_PUBLISH_\w+|CARGO_REGISTRY_TOKEN|(NPM|NPM_AUTH|NODE_AUTH|YARN_NPM_AUTH)_TOKEN"
        r"|(?i:npm_config_(.*_)?(auth(token)?|token|password))",
    ),
    Login(".mozilla .config/google-chrome .config/chromium"),
    # Each of these takes orders over a socket, and would carry them out with the user's rights.
    Login("$XDG_RUNTIME_DIR /run/docker.sock /run/podman /run/containerd /run/WSL .docker/desktop", "TMUX"),
)
_GIT_LOGIN = re.compile(
    r"(?:(?<=http://)|(?<=https://))[^/\s\"]+@|^[ \t]*(extraheader|[\w-]*token|\w*pass(word)?)[ \t]*=.*",
    re.I | re.M,
)
_NPM = Login(".npmrc $NPM_CONFIG_USERCONFIG $npm_config_userconfig .yarnrc.yml")
_NPM_LOGIN = re.compile(
    r"(?:(?<=http://)|(?<=https://))[^/\s\"]+@|^.*(\b_(auth(token)?|password)\b|npmAuth(Token|Ident)).*",
    re.I | re.M,
)
_GIT_INCLUDE = re.compile(r'\bpath[ \t]*=[ \t]*"?([^"#;\r\n]*[^"#;\s])', re.I)
# Programs that start another, and their subcommands.
_LAUNCHER = re.compile(
    r"(env|nice|nohup|time(out)?|(ba|da|z)?sh|node|deno|bunx?|p?np[mx]|yarn|python[\d.]*|uvx?|pipx|mise|asdf"
    r"|volta|exec|run|dlx|tool|x)(@.*)?"
)
# Besides its settings, what people and installers keep in an agent's folder for it to run or obey.
_KEPT = re.compile(
    r"local|bin|packages|scripts|hooks|plugins|skills|agents|policies|output-styles|node_modules"
    r"|\.env|settings\.local\.json|.*\.(md|config\.toml|(ba|z)?sh|py|[cm]?js|ts|rb)"
)
_FOLDER = None
_AGENTS = {
    "claude": AgentFiles(
        ("$CLAUDE_CONFIG_DIR .claude",),
        {"settings.json": "{}\n", "CLAUDE.md": ""}
        | dict.fromkeys(("hooks", "plugins", "skills", "commands", "agents", "rules"), _FOLDER),
        Login(".claude.json .claude.json.backup", r"CLAUDE_CODE_OAUTH_\w*TOKEN"),
        r"CLAUDE_CODE_USE_\w+",
    ),
    "codex": AgentFiles(
        ("$CODEX_HOME .codex",),
        {"config.toml": "", "hooks.json": '{"hooks": {}}\n', "AGENTS.md": ""}
        | dict.fromkeys(("hooks", "rules", "skills", "prompts"), _FOLDER),
        Login(variables=r"CODEX_(API_KEY|ACCESS_TOKEN)"),
    ),
    "opencode": AgentFiles(
        (".config/opencode", ".local/share/opencode", ".local/state/opencode"),
        {
            ".": _FOLDER,
            ".gitignore": "node_modules\npackage*.json\nbun.lock\n.gitignore\n",
        },  # OpenCode 1 needs the .gitignore
    ),
    "gemini": AgentFiles(
        ("$GEMINI_CLI_HOME/.gemini .gemini",),
        {"settings.json": "{}\n", "GEMINI.md": ""} | dict.fromkeys(("extensions", "commands"), _FOLDER),
        clouds="GOOGLE_GENAI_USE_VERTEXAI",
    ),
    "qwen": AgentFiles(
        (".qwen",),
        {"settings.json": "{}\n", "QWEN.md": ""} | dict.fromkeys(("extensions", "commands"), _FOLDER),
    ),
    "copilot": AgentFiles(
        ("$COPILOT_HOME .copilot",),
        {"mcp-config.json": '{"mcpServers": {}}\n'} | dict.fromkeys(("hooks", "agents", "skills"), _FOLDER),
        Login(variables="COPILOT_GITHUB_TOKEN"),
    ),
    "goose": AgentFiles((".config/goose", ".local/share/goose", ".local/state/goose"), {".": _FOLDER}),
    "kiro": AgentFiles((".kiro", ".local/share/kiro-cli"), dict.fromkeys(("settings", "agents"), _FOLDER)),
}


@dataclass
class Access:
    """Which credentials one program may use, and which are kept from it."""

    writable: list[Path] = field(default_factory=list)
    readable: list[Path] = field(default_factory=list)
    hidden: list[Path] = field(default_factory=list)
    variables: list[str] = field(default_factory=list)  # the names of the variables to withhold


def agent_in(command: Sequence[str]) -> str | None:
    """The known agent that a command starts, also through an adapter or a launcher such as npx.

    Only a program counts. An argument, such as `--model claude-sonnet`, must not earn an agent's login.
    """
    launching = True
    for index, word in enumerate(command):
        if word == "--":  # as in `op run -- gemini`
            launching = True
        elif launching and index and command[index - 1] in ("-c", "-lc"):
            return agent_in(word.split())
        elif launching and not re.match(r"-|\w+=|\d+\w?$", word):
            name = word.rpartition("node_modules/")[2] if "node_modules/" in word else os.path.basename(word)
            if found := re.search(rf"\b({'|'.join(_AGENTS)})\b", name):
                return found[1]
            launching = bool(_LAUNCHER.fullmatch(name))
    return None


def installed() -> list[str]:
    return [name for name in _AGENTS if shutil.which(name)]


def access(agents: Collection[str], model: str = "") -> Access:
    """The access for a program that is one of `agents`, or may start them."""
    found, said, others = Access(), [model], list(_OTHERS)
    for name, agent in _AGENTS.items():
        folders = [next(Login(places).paths()) for places in agent.folders]
        if name in agents:
            found.writable += folders
            found.readable += (folders[0] / it for it in agent.settings)
            found.readable += _kept(folders[0])
            said += (files.text(files.real(folders[0] / it)) for it in ("settings.json", "config.toml"))
            said += (f"{key}={value}" for key, value in os.environ.items() if re.fullmatch(agent.clouds, key))
        else:
            found.hidden += folders
            others.append(agent.beside)
    others += (it for name, it in _CLOUDS.items() if not re.search(_THROUGH[name], "\n".join(said), re.I))
    found.hidden += (path for login in others for path in login.paths())
    # A variable may point anywhere, and hiding the home folder or /tmp would break every program.
    found.hidden = [it for it in found.hidden if not Path.home().is_relative_to(it) and not _is_common(it)]
    unseen = list(map(files.real, found.hidden))  # a setting that is a link must not expose a hidden path
    found.readable = [it for it in found.readable if not any(map(files.real(it).is_relative_to, unseen))]
    secret = re.compile("|".join(login.variables for login in others))
    found.variables = list(filter(secret.fullmatch, os.environ))
    return found


def prepare(agent: str) -> None:
    """Create an agent's folders, which it needs, and its settings, so that they can be made read-only."""
    folders = [next(Login(places).paths()) for places in _AGENTS[agent].folders]
    for folder in folders:
        with suppress(OSError):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for name, text in _AGENTS[agent].settings.items():
        with suppress(OSError):  # the setting may exist already
            if text is _FOLDER:
                (folders[0] / name).mkdir()
            else:
                with (folders[0] / name).open("x") as file:
                    file.write(text)


def dotenvs(*folders: Path) -> list[Path]:
    """The .env files in these folders, except samples, which hold no secrets."""
    found = (path for folder in folders for name in (".env", ".env.*") for path in folder.glob(name))
    return [it for it in found if it.is_file() and it.suffix not in (".example", ".sample", ".template")]


def other_checkouts(git: Path, own: Path) -> list[Path]:
    """The repository's other worktrees, each of which has ignored files of its own."""
    dot_gits = [git, *(it.parent / files.text(it).strip() for it in git.glob("worktrees/*/gitdir"))]
    tops = (files.real(path).parent for path in dot_gits if path.name == ".git")
    return [it for it in tops if it != own and not (Path.home().is_relative_to(it) or _is_common(it))]


def stand_ins(git: Path | None, folder: Path, opened: Collection[Path]) -> dict[Path, Path]:
    """For each of git's and npm's settings files that holds a login, a copy without it, made in `folder`."""
    copies = {}
    settings = dict.fromkeys(_git_settings_files(git), _GIT_LOGIN)
    settings |= {files.real(path): _NPM_LOGIN for path in _NPM.paths() if path.is_file()}
    for path in settings.keys() - opened:
        text, found = settings[path].subn("", files.text(path))
        if found:
            copies[path] = copy = folder / hashlib.sha256(os.fsencode(text)).hexdigest()[:16]
            if not copy.exists():
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                (draft := folder / os.urandom(8).hex()).write_bytes(os.fsencode(text))
                draft.replace(copy)
    return copies


def _git_settings_files(git: Path | None) -> set[Path]:
    """The user's, the repository's, its worktrees' and its submodules', and all that those include."""
    waiting = list(Login(".gitconfig .config/git/config $GIT_CONFIG_GLOBAL").paths())
    if git:
        waiting += (git / "config", git / "config.worktree", *git.glob("worktrees/*/config.worktree"))
        for folder, inner, names in os.walk(git / "modules"):
            if "HEAD" in names:
                waiting.append(Path(folder, "config"))
                inner[:] = {"modules"}.intersection(inner)
    found = set()
    while waiting:
        if (real := files.real(path := waiting.pop())) not in found and real.is_file():
            found.add(real)
            waiting += (path.parent / os.path.expanduser(it) for it in _GIT_INCLUDE.findall(files.text(real)))
    return found


def _kept(folder: Path) -> Iterator[Path]:
    """Scripts, instructions and the agent's own installation, which the user's sessions run unconfined."""
    with suppress(OSError):
        for path in folder.iterdir():
            # Some file systems mark every file executable, so rule out logins and databases by their suffix.
            program = not path.suffix and path.is_file() and os.access(path, os.X_OK)
            # Skip links: the agent may have planted one, to make its target readable.
            if (program or _KEPT.fullmatch(path.name)) and not path.is_symlink():
                yield path


def _locate(place: str) -> Iterator[Path]:
    """The paths that a place stands for. Any that a variable selects comes before the default."""
    if place.startswith("$"):
        name, _, rest = place[1:].partition("/")
        entries = filter(os.path.isabs, os.environ.get(name, "").split(os.pathsep))
        yield from (Path(entry, rest) for entry in entries)
        return
    for usual, name in _XDG.items():
        if place.startswith(f"{usual}/"):
            yield from _locate(f"${name}{place.removeprefix(usual)}")
    yield Path.home() / place


def _is_common(path: Path) -> bool:
    return str(path) in ("/tmp", "/run", "/var/tmp") or path.is_relative_to("/dev")
