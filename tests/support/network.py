"""Free ports, and a network between a client and a local Postgres, which a test can break."""

import secrets
import select
import socket
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

SOCKET = ".s.PGSQL.5432"
COMMITTED = b"C\0\0\0\x0bCOMMIT\0"  # the server's word that a transaction is durable


def free_port():
    """One that stays free while its server is down.

    It is below those that the system hands out to connections. Other processes of the suite pass it over,
    since this one holds the UDP port of the same number until it ends.
    """
    while True:
        address = "127.0.0.1", 10_000 + secrets.randbelow(2000)
        with socket.socket() as probe, socket.socket(type=socket.SOCK_DGRAM) as claim, suppress(OSError):
            claim.bind(address)
            probe.bind(address)
            claim.detach()
            return address[1]


class Link:
    """Relays a socket in a folder of its own to the server's."""

    def __init__(self, server):
        self._server, self._folder = server, tempfile.TemporaryDirectory(prefix="foreplan-link-", dir="/tmp")
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(str(Path(self._folder.name, SOCKET)))
        self._listener.listen(64)
        self._ends, self._flowing, self._closed = set(), threading.Event(), False
        self._flowing.set()
        self.refusing = False
        # Is shown each packet, and whether the server sent it. If it says so, the connection ends instead.
        self.cut_if = lambda data, from_server: False
        threading.Thread(target=self._accept, daemon=True).start()

    def url(self, database, user="postgres"):
        return f"postgresql://{user}@/{database}?host={self._folder.name}"

    def partition(self):
        """Neither side is told. What they send meanwhile arrives late."""
        self._flowing.clear()

    def heal(self):
        self.refusing = False
        self._flowing.set()

    def cut(self):
        for end in self._ends.copy():
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def go_down(self):
        self.refusing = True
        self.cut()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.heal()
        self.cut()
        self._folder.cleanup()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._relay, args=[self._listener.accept()[0]], daemon=True).start()

    def _relay(self, client):
        with client, socket.socket(socket.AF_UNIX) as server, suppress(OSError):
            self._ends.add(client)
            poll = select.poll()
            if not self.refusing:
                server.connect(str(self._server.folder / SOCKET))
                poll.register(client, select.POLLIN)
                poll.register(server, select.POLLIN)
            while not self.refusing:
                from_server = poll.poll()[0][0] == server.fileno()
                source, target = (server, client) if from_server else (client, server)
                data = source.recv(1 << 16)
                self._flowing.wait()
                if not data or self.cut_if(data, from_server):
                    break
                target.sendall(data)
        self._ends.discard(client)
