"""Which environment variables a command depends on."""

import re
from functools import lru_cache

from foreplan.plan.shell.parser import Parser, Unreadable


@lru_cache(maxsize=1024)
def variables(command: str) -> tuple[str, ...]:
    """Those that the shell expands before the command itself has set them, in order."""
    parser = Parser(command)
    try:
        parser.parse()
    except Unreadable:
        return tuple(dict.fromkeys(re.findall(r"\$\{?([A-Za-z_]\w*)", command, re.A)))
    return tuple(dict.fromkeys(parser.read))


def mentions(command: str, name: str) -> bool:
    """Whether a variable is named at all, if only for another program, as in `python -c` or `sh -c`."""
    return bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", command))
