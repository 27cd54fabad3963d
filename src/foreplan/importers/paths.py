"""The paths that a task names, for its step's `writes`."""

import re

from foreplan.importers.outline import literal_lines
from foreplan.plan import globs
from foreplan.plan.format.syntax import indent, items

TESTS = "**/{test,tests,spec,__tests__,testdata,*Tests,test_*,*_test.*,*.test.*,*.spec.*}"
_EXTENSION = re.compile(
    r".*[^/.]\.(?:[cm]?[jt]sx?|pyi?|go|rs|rb|php|java|kts?|swift|dart|scala|exs?|lua|cs|csproj"
    r"|sln|[ch](?:pp)?|cc"
    r"|vue|svelte|astro|html?|s?css|mdx?|rst|txt|jsonl?|ya?ml|toml|ini|cfg|conf|xml|csv|sql"
    r"|prisma|proto|graphql"
    r"|tf|sh|ps1|gradle|lock|mod|svg|png|ipynb|razor|cshtml|xaml|erb|gd|tscn|zig|nix|bats|plist"
    r"|properties|tex)"
)
_AT_ROOT = re.compile(
    r"(?:README|CHANGELOG|CONTRIBUTING)\.md|Makefile|Dockerfile|pyproject\.toml|package\.json"
    r"|Cargo\.toml|go\.mod"
    r"|\.(?:\w+(?:ignore|rc|config)|env)(?:\.\w+)?"
)
_HOST = re.compile(r"[a-z\d.-]+\.(?:com|org|net|io|dev|ai|app|co|edu|gov|me|[a-z]{2}|\d+)")
_FOLDER = re.compile(
    r"(?:src|lib|apps?|tests?|docs|pkg|cmd|internal|packages|scripts|backend|frontend|\.github)/."
)
# The documents that a task list was made from, and products that are spelled like files.
_NOT_WRITTEN = re.compile(
    r"(?:plan|spec|research|data-model|quickstart|design|requirements|proposal|tasks)\.md|[A-Z][a-z]*\d?\.js"
)
_TOKEN = re.compile(
    r"((?i:\b(?:per|see|following|according to)\s+`?))?"
    r"((?:\{[\w.,/-]+\}|[\w.*/\\@~$:{}<>\[\]\u0300-\u036f\u0900-\u0dff-]|(?<=/)\+|\([\w-]+\)(?=/))+)"
)
_JOINS = re.compile(r"`?(?:,|,? (?:and|or|&)) `?")
_LIST = re.compile(
    r"[\W_]*(?:(?:target|affected|new|output) )?(?:files?(?:\(s\))?|文件|ファイル)"
    r"(?: (?:to )?(?:create|modify|change|touch|edit|affect)\w*(?:(?:/| or | and )\w+)?"
    r"| modified)?[*_\s]*(?:[:：][*_]*(.*)|$)",
    re.I,
)
_ONLY_READ = re.compile(
    r"\W*(?:read|ref(?:erence)?|review|see|verify|inspect|check|use|run|no|none)\b(?![\w./-]*[./]\w)", re.I
)
_UNSPACED = r"[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]"  # scripts that put no space round a path


def named(title: str, details: str) -> list[str]:
    """The paths in a task's words. Empty unless some say where the work is."""
    lines = [*title.split("\n"), *details.split("\n")]
    literal = literal_lines(lines)
    found: dict[str, bool] = {}  # False for one that is only cited
    for index, line in enumerate(lines):
        cited, end = False, 0
        for match in () if index in literal else _TOKEN.finditer(line):
            if (token := match[2]) in ("and", "or"):
                continue
            # One "per" may cite several: "per spec.md and contracts/api.md".
            cited = bool(match[1] or (cited and _JOINS.fullmatch(line, end, match.start())))
            end = match.end()
            if len(token) < 250 and (path := _path(token if f"`{token}" in line else _unglued(token))):
                found[path] = found.get(path, False) or not cited
    # A passing word about .gitignore or README.md does not say where the work is.
    if not any(meant and (path in title or not _AT_ROOT.fullmatch(path)) for path, meant in found.items()):
        return []
    placed = {"**/" + path.rpartition("/")[2] for path in found if not path.startswith("**/")}
    return [path for path in found if path not in placed]


def stated(text: str) -> list[str]:
    """The entries of a task's list of files: what follows a label such as "Files:", or is listed under it."""
    lines, found = text.split("\n"), []
    literal = literal_lines(lines)
    for index, line in enumerate(lines):
        if index in literal or not (label := _LIST.fullmatch(line.rstrip())):
            continue
        entries, nested = [label[1] or ""], bool(re.match(r"\s*[-*+] ", line))
        for later in lines[index + 1 : index + 200]:
            if re.match(r"\s*[-*+] (?!\[.\] \*\*)", later) and indent(later) >= indent(line) + nested:
                entries.append(later)
            elif later.strip() and indent(later) > indent(line) + 1:
                entries[-1] += later
            elif later.strip() or any(entry.strip() for entry in entries):
                break
        found += listed("\n".join(entries))
    return list(dict.fromkeys(found))


def listed(text: str) -> list[str]:
    """Here a name is a path though it has no folder or known extension, and it is from the project's root."""
    found = []
    for line in text.split("\n"):
        if _ONLY_READ.match(line):
            continue
        line = re.sub(r"^\s*(?:[-*+] +)?(?:\**[\w /]+\**:\** +)?", "", line)
        line = re.sub(r"\s\(.{0,200}?\)(?!/)", "", re.split(r" [—–-] ", line)[0])
        spans = re.findall(r"`([^`]+)`", line)
        for at, entry in enumerate(spans or items(line)):
            entry = (
                entry
                if spans and "/" in entry.partition(" ")[0] and _EXTENSION.fullmatch(entry)
                else entry.partition(" ")[0]
            )
            path = _bare(entry)
            sure = re.search(r"[./]\w|/$|file$", path) and (
                at == 0 or not spans or "/" in path or _path(path)
            )
            if sure and not re.search(r"[:\"'=]|^\W+$", path):
                found.append(f"{path}**" if path.endswith("/") else path)
    return found


def in_project(paths: list[str]) -> list[str]:
    return [path for path in dict.fromkeys(paths) if globs.flaw(path) is None]


def _unglued(token: str) -> str:
    """Without the words that run into it, as in "在src/a.py中"."""
    token = re.sub(rf"(\.[A-Za-z]\w*?){_UNSPACED}[^/]*$", r"\1", token)
    return re.sub(rf"^[^/]*{_UNSPACED}(?=[A-Za-z.])(?!\.\w+$)", "", token)


def _bare(token: str) -> str:
    """A token without its Markdown and its line number, and with `*` for each placeholder."""
    token = re.sub(r"^\*\*(?!/)|^\[(?!.*\][/.])", "", token.rstrip(".:]"))  # opening bold, or a link
    token = re.sub(r"(?<![/*])\*+$|(?<=\.\w)_$|(?<=\.\w\w)_$|:[\d:~-]*$|::.*", "", token)
    token = re.sub(r"\\(?=[^\W_])", "/", token).replace("\\", "").removeprefix("./")  # Windows, or escapes
    return re.sub(r"\$?\{[^/},]*\}|<[^/>]*>|\[\w*(?:timestamp|date)\w*\]", "*", token)


def _path(token: str) -> str | None:
    token = _bare(token)
    relative = re.fullmatch(r"(?:[^/@~:<>-][^/:<>]*+/?)++", token)
    if not relative or re.search(r"(?<![\[.])\.\.|(?:^|/)\.(?:git)?/", token):
        return None
    if "/" not in token:
        if token.startswith("*."):  # a kind of file, and no place
            return None
        if _AT_ROOT.fullmatch(token):
            return token
        return f"**/{token}" if _EXTENSION.fullmatch(token) and not _NOT_WRITTEN.fullmatch(token) else None
    first = token.partition("/")[0]
    if re.fullmatch(r"\$[A-Z_]+|.*\$", first):  # a variable, or the end of a regular expression
        return None
    # A host, a pair such as "a.ts/b.ts", or bold text.
    if _HOST.fullmatch(first) or _EXTENSION.fullmatch(first) or re.match(r"\*/|\*\*/?$", token):
        return None
    if token.endswith("/"):
        return f"{token}**"
    name = token.rpartition("/")[2]
    is_file = _EXTENSION.fullmatch(name) or _AT_ROOT.fullmatch(name)
    return token if is_file or _FOLDER.match(token) or name == "**" else None
