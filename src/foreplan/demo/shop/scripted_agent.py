"""Stands in for a coding agent. It is not a model: it makes fixed edits, and one mistake on purpose.

As any command agent does, it works in its step's lane, reads its brief on stdin, and prints its result.
"""

import os
import sys
import time
from pathlib import Path


def replace(file: str, old: str, new: str) -> None:
    Path(file).write_text(Path(file).read_text().replace(old, new, 1))


def announce(change: str) -> str:
    replace("CHANGELOG.md", "total.\n", f"total.\n- {change}\n")
    return change


def discount(brief: str) -> str:
    if "AssertionError" in brief:  # the check's evidence; the earlier work is already in the lane
        replace("cart.py", "quantity > 10", "quantity >= 10")
        return "The discount began at eleven items. Now it begins at ten."
    replace("cart.py", "price * quantity", "price * quantity * (90 if quantity > 10 else 100) // 100")
    return announce("Ten or more of an item cost 10% less.")


def postage(brief: str) -> str:
    replace("cart.py", "return 495", "return 0 if subtotal >= 5000 else 495")
    return announce("Postage is free from $50.")


def money(brief: str) -> str:
    replace("cart.py", ":.2f", ":,.2f")
    return announce("Large amounts have commas.")


def example(brief: str) -> str:
    replace("cart.py", "'$10.95'\n", "'$10.95'\n    >>> total((20000, 10))\n    '$1,800.00'\n")
    return "An example shows all three changes."


if __name__ == "__main__":
    work = {"discount": discount, "postage": postage, "money": money, "example": example}
    print("scripted, not a model: editing cart.py", file=sys.stderr, flush=True)
    time.sleep(1.5)  # long enough to see the lanes at work together
    print("(scripted)", work[os.environ["FOREPLAN_STEP"]](sys.stdin.read()))
