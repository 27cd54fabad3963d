"""Short, stable hashes of JSON: for keys, pins, confirmations and run ids."""

import hashlib
import json

from foreplan.plan.model import Json

_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


def fingerprint(*parts: Json) -> str:
    return hashlib.sha256(_canonical(parts).encode()).hexdigest()[:32]
