"""Where pull requests live: GitHub through `gh`, and Gitea and Forgejo through their API."""

from foreplan.forges.addresses import Address, address_of
from foreplan.forges.detect import Unavailable, connect
from foreplan.forges.forge import Feedback, Forge, ForgeError, Pull, Remark

__all__ = [
    "Address",
    "Feedback",
    "Forge",
    "ForgeError",
    "Pull",
    "Remark",
    "Unavailable",
    "address_of",
    "connect",
]
