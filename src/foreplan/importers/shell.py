"""Which of a task's commands can serve as a check: one that ends, changes nothing, and can fail."""

import re
import shlex
from collections.abc import Iterator

_RUNNERS = (
    r"(?:(?:npx|bunx|pnpm(?: exec)?|yarn|bundle exec|(?:uv|poetry|pipenv|pdm|hatch) run(?: --?\S+)*|uvx) )?"
)
_JOB = (
    r"(?:test|spec|lint|check|type-?check|tsc|build|verify|validate|compile|vet|clippy|analy[sz]e|e2e|ci\b)"
)
_TESTERS = (
    "pytest|tox|nox|mypy|pyright|flake8|pylint|jest|vitest|mocha|tsc|vue-tsc|eslint|rspec|rubocop|phpunit|pest"
    "|phpstan|ctest|bats|shellcheck|golangci-lint|staticcheck|swiftlint|markdownlint|yamllint"
)
_DRIVERS = (
    "npm|pnpm|yarn|bun|deno|make|just|task|cargo|go|dotnet|mvnw?|gradlew?|mix|swift|flutter|dart|zig|composer"
    "|rake|rails|xcodebuild|cmake|bazel|sbt|turbo|nx|ng|ruff|biome|playwright|terraform|openspec|black|prettier"
)
_OTHERS = (
    r"python[\d.]*|node|ruby|php|java|tsx|bash|sh|npx|bunx|uvx?|poetry|bundle|grep|rg|test|ls|cat"
    r"|wc|jq|diff|cmp"
    r"|find|head|awk|git|curl|docker|pip3?|for|if|\[\[?"
)
_LEAD = r"(?:[(!] ?|cd \S+ (?:&&|;) |(?:source|\.) \S+ && |(?:export )?\w+=\S* (?:&& )?|timeout \S+ )*"
_FOLDER = r"(?:[\w.~/-]*/)?"
_PROGRAM = re.compile(
    rf"{_LEAD}(?:{_FOLDER}(?:{_TESTERS}|{_DRIVERS}|{_OTHERS})(?= |$)|\./[\w./-]+|[\w./-]+/[\w-]+\.sh\b|\w+=)"
)
_TESTS = re.compile(
    rf"{_LEAD}{_RUNNERS}{_FOLDER}(?:(?:python[\d.]* -m )?(?:{_TESTERS}|unittest)(?= |$)"
    rf"|(?:(?:python[\d.]* -m )?(?:{_DRIVERS})|python[\d.]* \S*manage\.py|php artisan"
    rf"|node)(?: \S+){{0,5}}? (?:--|\S*:)?{_JOB}"
    rf"|(?:(?:ba)?sh |python[\d.]* |node )?[\w./-]*(?:test|lint|check|verify)[\w./-]*\.(?:sh|py"
    rf"|[cm]?js)\b(?<!conftest\.py))"
)
_ACTS = re.compile(
    r"(?:^|[;&|(] ?)(?:\w+=\S* )*(?:"
    r"(?:sudo|rm|mv|curl|wget|ssh|scp|open|p?kill\w*|psql|kubectl|gh|docker|docker-compose|pip3? install) "
    r"|git (?!diff|grep|ls-files|check-ignore)"
    r"|(?:npm|pnpm|yarn|bun|uv|poetry|cargo|go) (?:pip )?(?:add|install|i|get|init) [^&;]"
    r"|(?:npm|pnpm|yarn|bun|make|just|cargo|dotnet|flutter)(?: run)? (?:dev|start|serve|preview"
    r"|watch|fmt$|format$|run$))"
    r"|(?<![&>])&(?![&>])"  # in the background
    r"|<[a-z][\w -]*>|(?<![/\[.])\.\.\.|…|path/to/"  # a placeholder
)
_TOLD_TO_ACT = re.compile(  # even a program that could give a verdict
    r"[ :](?:--watch(?:All)?|watch|--ui|--fix|--write|runserver|deploy|publish|migrate|db push|seed)(?= |$)"
)
# What a job or a script is for shows in the words of its name, as in "db:drop" or "deploy.sh".
_CHANGES = re.compile(
    r"apply|deploy|destroy|drop|flush|migrate|publish|purge|push|release|reset|rollback|seed|wipe|vercel|netlify"
    r"|black|prettier|fmt|format"
    r"|daemon|dev|preview|serve|server|start|watch|gunicorn|nodemon|streamlit|uvicorn|vite"
)
_PREPARES = re.compile(r"clean|install")  # harmless on the way to a verdict, but none themselves
_ONLY_LOOKS = re.compile(r"tests?|check|verify|validate|lint|smoke|help|version|dry|status")
_INSPECTS = re.compile(
    r"(?:grep|rg|test|ls|cat|wc|jq|diff|cmp|find|head|tail|awk|sed|git|echo|cd|for|\[\[?)(?: |$)"
)
# The application itself, asked for nothing, which may never end.
_APPLICATION = re.compile(
    rf"{_RUNNERS}(?:(?:python[\d.]*|node|tsx|ruby|bun(?: run)?) {_FOLDER}(?:app|bot|index|main|worker)\.\w+"
    r"|(?:go|cargo|dotnet|flask|swift) run(?: --project)?(?: [^-\s]\S*)?)"
)
_ALWAYS_SET = {"HOME", "OLDPWD", "PATH", "PWD", "RANDOM", "TMPDIR", "USER", "PIPESTATUS", "PYTHONPATH"}
# Git ignores the author's virtual environment, so no lane has it. The one in use is first on PATH.
_IN_VENV = re.compile(
    r"(?:source|\.) \S*venv/(?:bin|Scripts)/activate && |(?<!\S)[\w./-]*venv/(?:bin|Scripts)/"
)
_NEEDS_FILES = re.compile(r"shellcheck|bats|yamllint|markdownlint")  # named alone, they say only how to check
_PRAISE = r"""(?: ?&& echo (?:"[^"]*"|'[^']*'|[\w :]+))"""


def is_command(text: str) -> bool:
    return bool(_PROGRAM.match(text[:500]))


def runs_tests(command: str) -> bool:
    """Or a linter or a build: a program whose exit status is its verdict."""
    return bool(_TESTS.match(command[:500]))


def as_check(command: str) -> str | None:
    """A command as a check, less endings such as `| tail` that hide its status. None if it is unfit."""
    command = re.sub(r"(?: 2>&1)? ?\| ?(?:tail|head)(?: -n)?(?: -?\d+)?(?= &&|$)", "", command)
    if len(command) > 20_000:
        return None
    command = _IN_VENV.sub("", command)
    verdicts = re.search(rf"({_PRAISE}) ?\|\| echo [^|&;]*$", command)
    if verdicts and re.search(r"(?i)\b(?:ok|pass\w*|success|exists?|valid)\b", verdicts[1]):
        command = command[: verdicts.start()]
    bare = re.sub(r"""'[^']*'|"(?:[^"\\]|\\.)*\"""", "''", command.partition("<<")[0])
    cannot_fail = re.search(r"(?:\|\| ?(?:true|echo [^|&;]*)|; ?echo [^|&;]*\$\?.*|\| ?wc -\w)$", bare)
    filtered = runs_tests(command) and re.search(r"\| ?grep", bare)  # what it should find is told in words
    if _NEEDS_FILES.fullmatch(command):
        return None
    unfit = cannot_fail or filtered or _ACTS.search(bare) or _does_work(bare) or _lacks_a_variable(command)
    return None if unfit or not _complete(command) else command


def _does_work(script: str) -> bool:
    """Whether a part of it changes something or keeps running, or its last part gives no verdict."""
    script = script.replace("\\\n", " ")
    parts = [part.strip() for part in re.split(r"&&|[;|()\n]", script) if part.strip()]
    for left, part in zip(range(len(parts), 0, -1), parts, strict=True):
        part = re.sub(r"^(?:(?:!|if|then|else|do|export|timeout \S+|\w+=\S*)(?: +|$))*", "", part)
        if _INSPECTS.match(part):
            if " -delete" in part:
                return True
        elif _TOLD_TO_ACT.search(part):
            return True
        elif not runs_tests(part):
            # Flags, and the folders that a program is in, do not say what it does.
            words = re.findall(r"[a-z]+", re.sub(r"\S*/| --(?!help|version|dry|check)\S+", " ", part))
            if any(map(_ONLY_LOOKS.fullmatch, words)):
                continue
            if _APPLICATION.fullmatch(part) or any(map(_CHANGES.fullmatch, words)):
                return True
            if left == 1 and (not part or any(map(_PREPARES.fullmatch, words))):
                return True
    return False


def _lacks_a_variable(command: str) -> bool:
    """Whether it reads one that was set in its author's shell, or by a command that it runs without."""
    code = re.sub(r"""("(?:[^"\\]|\\.)*")|'[^']*'""", r"\1", command.partition("<<")[0])
    read = re.findall(r"(?<!\\)\$(?:([A-Z]\w+)|\{([A-Z]\w+)\})", code)
    names = {plain or braced for plain, braced in read} - _ALWAYS_SET
    return any(not re.search(rf"\b{name}=|\b(?:for|read(?: -r)?) {name}\b", code) for name in names)


def split(script: str) -> Iterator[tuple[str, str]]:
    """Each command of a script, able to run alone, with the comments after it."""
    lines = [re.sub(r"^\s*\$ ", "", line) for line in script.split("\n")]
    if any(re.match(r"\s*(?:done|fi|esac)\b", line) for line in lines):
        yield "\n".join(lines).strip(), ""
        return
    found: list[list[str]] = []
    setting, pending, apart = "", "", True
    for line in lines[:500]:
        if not pending and (not line.strip() or line.lstrip().startswith("#")):
            apart = apart or not line.strip()
            if not apart and re.match(r"(?i)\W*(?:expect|should|must|→|->)", line):
                found[-1][1] += line.lstrip(" #")
            continue
        pending = f"{pending}\n{line}" if pending else line.strip()
        if not _complete(pending):
            continue
        command, pending = pending, ""
        if "\n" not in command and (remark := re.search(r"""\s+#\s([^"']*)$""", command)):
            command, said = command[: remark.start()], remark[1]
        else:
            said = ""
        if re.fullmatch(r"(?:cd|source|\.) \S+|(?:export )?\w+=(?:\S*|\$\(.*\)|\".*\")", command):
            setting += f"{command} && "
        else:
            # A line that names its own folder was written to be run from the project's.
            own = command.startswith("cd ")
            found.append([command if own else setting + command, said])
            setting = f"{moved[0]} " if (moved := re.match(r"cd \S+ &&", command)) else setting
            apart = False
    yield from ((command, said) for command, said in found)


def _complete(command: str) -> bool:
    if document := re.search(r"""<<-? ?["']?(\w+)""", command):
        return command.rstrip().rpartition("\n")[2].strip() == document[1]
    try:
        shlex.split(command)
    except ValueError:
        return False
    return not command.rstrip().endswith(("&&", "||", "|"))
