"""Who is using Foreplan."""

import getpass
import os
import pwd


def user_name() -> str:
    """For the record only: a variable such as USER can set it."""
    try:
        return getpass.getuser()
    except (OSError, KeyError):
        return f"user {os.getuid()}"


def account_name() -> str:
    """What the operating system says, whatever the variables do."""
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return f"user {os.getuid()}"
