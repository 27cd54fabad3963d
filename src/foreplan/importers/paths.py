"""The paths that a task names, as a suggestion for its step's `writes`."""

import re
from pathlib import PurePosixPath

from foreplan.importers.outline import literal_lines

_EXTENSION = re.compile(
    r".*[\w*]\.(?:[cm]?[jt]sx?|pyi?|go|rs|rb|php|java|kts?|swift|dart|scala|exs?|lua|cs|csproj|sln|[ch](?:pp)?|cc"
    r"|vue|svelte|astro|html?|s?css|mdx?|rst|txt|jsonl?|ya?ml|toml|ini|cfg|conf|xml|csv|sql|prisma|proto|graphql"
    r"|tf|sh|ps1|gradle|lock|mod|svg|png|ipynb)"
)
_AT_ROOT = re.compile(
    r"(?:README|CHANGELOG|CONTRIBUTING)\.md|Makefile|Dockerfile|pyproject\.toml|package\.json|Cargo\.toml|go\.mod"
    r"|\.(?:\w+(?:ignore|rc|config)|env)(?:\.\w+)?"
)
_FOLDER = re.compile(
    r"(?:src|lib|apps?|tests?|docs|pkg|cmd|internal|packages|scripts|backend|frontend|\.github)/."
)
# The documents that a task list was made from, and products that are spelled like files.
_NOT_WRITTEN = re.compile(
    r"(?:plan|spec|research|data-model|quickstart|design|requirements|proposal|tasks)\.md|[A-Z][a-z]*\d?\.js"
)
_TOKEN = re.compile(
    r"((?i:\b(?:per|see|following|according to)\s+`?))?((?:[\w.*/\\@~$:{}<>\[\]-]|\([\w-]+\)(?=/))+)"
)


def paths(title: str, details: str) -> list[str]:
    lines = [*title.split("\n"), *details.split("\n")]
    literal = literal_lines(lines)
    found: dict[str, None] = {}
    for index, line in enumerate(lines):
        for cited, token in [] if index in literal else _TOKEN.findall(line):
            if not cited and len(token) < 250 and (path := _path(token)):
                found[path] = None
    # A passing word about .gitignore or README.md does not say where the work is.
    if all(_AT_ROOT.fullmatch(path) and path not in title for path in found):
        return []
    placed = {"**/" + path.rpartition("/")[2] for path in found if not path.startswith("**/")}
    folders = {path.removesuffix("/**") for path in found}

    def is_in_a_folder(path: str) -> bool:
        return any(str(parent) in folders for parent in PurePosixPath(path.removesuffix("/**")).parents)

    return [path for path in found if path not in placed and not is_in_a_folder(path)]


def _bare(token: str) -> str:
    """A token without its Markdown and its line number, and with `*` for each placeholder."""
    token = re.sub(r"^\*\*(?!/)|^\[(?!.*\][/.])", "", token.rstrip(".:]"))  # opening bold, or a link
    token = re.sub(r"(?<![/*])\*+$|(?<=\.\w)_$|(?<=\.\w\w)_$|:[\d:~-]*$|::.*", "", token)
    token = re.sub(r"\\(?=[^\W_])", "/", token).replace("\\", "").removeprefix("./")  # Windows, or escapes
    return re.sub(r"\[+[^/\]]*\]+|\$?\{[^/}]*\}|<[^/>]*>|\([^/)]*\)", "*", token)


def _path(token: str) -> str | None:
    token = _bare(token)
    relative = re.fullmatch(r"(?:[\w.*][\w.*@-]*+/?)++", token, re.A)
    if not relative or re.search(r"\.\.|(?:^|/)\.(?:git)?/", token):
        return None
    if "/" not in token:
        if _AT_ROOT.fullmatch(token):
            return token
        return f"**/{token}" if _EXTENSION.fullmatch(token) and not _NOT_WRITTEN.fullmatch(token) else None
    if re.match(r"[\w-]+\.\w+/|\*/|\*\*/?$", token):  # a host, a pair such as "a.ts/b.ts", or bold text
        return None
    if token.endswith("/"):
        return f"{token}**"
    name = token.rpartition("/")[2]
    is_file = _EXTENSION.fullmatch(name) or _AT_ROOT.fullmatch(name)
    return token if is_file or _FOLDER.match(token) or name == "**" else None
