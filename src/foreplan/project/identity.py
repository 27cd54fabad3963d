"""Who is using Foreplan."""

import getpass
import os
import pwd


def user_name() -> str:
    """The user's name, for the record only: a variable such as USER can fake it."""
    try:
        return getpass.getuser()
    except (OSError, KeyError):
        return f"user {os.getuid()}"


def account_name() -> str:
    """The user's name according to the operating system, which no variable can change."""
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return f"user {os.getuid()}"
