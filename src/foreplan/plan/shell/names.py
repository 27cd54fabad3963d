"""Which environment variables a command depends on, and which it must not get."""

import re
from functools import lru_cache

from foreplan.plan.shell.parser import Parser, Unreadable

# Git sets these for a hook or an alias. They would aim every git command, anywhere, at that repository.
GIT_REPOSITORY = {
    *("GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_IMPLICIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_CONFIG"),
    *("GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_QUARANTINE_PATH", "GIT_NAMESPACE"),
    *("GIT_PREFIX", "GIT_INTERNAL_SUPER_PREFIX", "GIT_GRAFT_FILE", "GIT_SHALLOW_FILE"),
    *("GIT_NO_REPLACE_OBJECTS", "GIT_REPLACE_REF_BASE"),
}


@lru_cache(maxsize=1024)
def variables(command: str) -> tuple[str, ...]:
    """The variables that the shell expands before the command itself has set them, in order."""
    parser = Parser(command)
    try:
        parser.parse()
    except Unreadable:
        return tuple(dict.fromkeys(re.findall(r"\$\{?([A-Za-z_]\w*)", command, re.A)))
    return tuple(dict.fromkeys(parser.read))


def mentions(command: str, name: str) -> bool:
    """Whether a variable is named at all, if only for another program, as in `python -c` or `sh -c`."""
    return bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", command))
