"""Short, stable hashes of values: for keys, pins, confirmations and run ids."""

import hashlib

from foreplan.plan.model import Json
from foreplan.plan.values import canonical


def fingerprint(*parts: Json) -> str:
    return hashlib.sha256(canonical(parts, ascii=True).encode()).hexdigest()[:32]
