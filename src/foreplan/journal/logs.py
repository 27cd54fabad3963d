"""How much of what a step prints is kept, in either store."""

# Bytes; beyond this the older half is dropped, so that endless output cannot fill the disk.
LARGEST = 16 * 2**20


def line_of(text: str) -> bytes:
    return text.removesuffix("\n").encode(errors="replace")[-LARGEST // 4 :] + b"\n"
