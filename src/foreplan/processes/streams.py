"""What a program prints, kept within bounds. Only whole lines are dropped, so no cut splits a secret."""

from collections.abc import Callable
from typing import IO

from msgspec import Struct

OUTPUT_LIMIT = 64 * 2**20
KEPT = 2**21  # bytes kept from the end of stderr, and of stdout once it has passed its limit
LEFT_OUT = b"[Foreplan left out a line that is too long to keep]\n"


class Finished(Struct, frozen=True):
    code: int
    stdout: str
    stderr: str
    flaw: str = ""  # why `stdout` is not exactly what was printed, if it is not

    def tail(self, redact: Callable[[str], str], size: int = 4000) -> str:
        """The end of both streams, as evidence."""
        streams = [redact(text) for text in (self.stdout.rstrip(), self.stderr.rstrip()) if text]
        share = size // max(len(streams), 1)
        return "\n".join(text if len(text) <= share else "…" + text[-share:] for text in streams)


class OutputPipe:
    """One output pipe, cut into lines. Past `limit`, only the last of them are kept."""

    def __init__(self, pipe: IO[bytes] | None, limit: int, keep: bool = True) -> None:
        assert pipe is not None
        self.pipe, self._limit, self._keep = pipe, limit, keep
        self.trimmed = False
        self._lines = bytearray()
        self._unfinished: bytearray | None = bytearray()  # None while a line is being left out

    def add(self, chunk: bytes) -> str | None:
        """The lines that this chunk completes. An empty chunk is the end of the stream."""
        if self._unfinished is None:
            if b"\n" not in chunk:
                return None
            self._unfinished, chunk = bytearray(), chunk.partition(b"\n")[2]
        end = chunk.rfind(b"\n") + 1
        if chunk and not end:
            self._unfinished += chunk
            done = bytearray()
        else:
            done, self._unfinished = self._unfinished + chunk[:end], bytearray(chunk[end:])
        if len(self._lines) + len(done) + len(self._unfinished) > self._limit:
            self.trimmed, self._limit = True, 2 * KEPT
            self._lines = self._lines[-KEPT:].partition(b"\n")[2] if len(self._lines) > KEPT else self._lines
            if len(self._unfinished) > KEPT:
                done, self._unfinished = done + LEFT_OUT, None
        if self._keep:
            self._lines += done
        return done.decode(errors="replace").removesuffix("\n") if done else None

    def text(self) -> tuple[str, str]:
        """What is kept, and how that differs from what was printed, if it does."""
        flaw = f"is larger than the limit of {OUTPUT_LIMIT >> 20} MiB\n  Send it to a file." * self.trimmed
        try:
            return self._lines.decode(), flaw
        except UnicodeDecodeError as error:
            line = self._lines.count(b"\n", 0, error.start) + 1
            return self._lines.decode(errors="replace"), flaw or (
                f"is not UTF-8 text: line {line} has the byte 0x{self._lines[error.start]:02X}\n"
                "  Convert it, as with `| iconv -f latin1 -t utf-8` or `| base64`, or send it to a file."
            )
