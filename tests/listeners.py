"""Listeners on loopback for the drivers whose servers cannot be installed."""

import ssl
import struct
import threading
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

TLS_HELLO = b"\x16\x03"
_PRELOGIN, _LOGIN, _ATTENTION = 0x12, 0x10, 6
_COLLATION = bytes.fromhex("0904d00034")


def serving_tls(certificate):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    return context


@contextmanager
def listening(converse):
    """Yields a port on which `converse` is given each client's socket."""

    class Handler(BaseRequestHandler):
        def handle(self):
            with suppress(OSError):
                converse(self.request)

    with ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def _token(kind, body):
    return struct.pack("<BH", kind, len(body)) + body


def _done(status=0):
    return struct.pack("<BHHQ", 0xFD, status, 0, 0)


def tds_error(number, text="Jane Roe"):
    head = struct.pack("<IBBH", number, 1, 16, len(text))
    return _token(0xAA, head + text.encode("utf-16le") + bytes(6)) + _done(2)


def tds_rows(width, cells):
    """A result of one column, `note varchar(width)`."""
    column = struct.pack("<BHIHBH", 0x81, 1, 0, 1, 0xA7, width) + _COLLATION + b"\4" + "note".encode("utf-16le")
    return column + b"".join(_token(0xD1, cell.encode()) for cell in cells) + _done()


class Tds:
    """Speaks enough of SQL Server's protocol, without TLS, to let anyone in and give `answer` to every `SELECT note`.

    An answer of None never comes. It understands no SQL, so it shows only how edrisk and the driver behave.
    """

    def __init__(self, answer=None):
        self.answer, self.logins, self.statements = answer, [], []
        self.cancelled, self.closed = threading.Event(), threading.Event()

    def __call__(self, client):
        stream = client.makefile("rb")
        while header := stream.read(8):
            kind, _, length = struct.unpack(">BBH", header[:4])
            reply = self._reply(kind, stream.read(length - 8)) or b""
            for start in range(0, len(reply), 4000):
                part, is_last = reply[start : start + 4000], start + 4000 >= len(reply)
                client.sendall(struct.pack(">BBHI", 4, is_last, len(part) + 8, 0) + part)
        self.closed.set()

    def _reply(self, kind, request):
        if kind == _PRELOGIN:
            # The version, and that encryption is not supported.
            return bytes.fromhex("00000b0006 0100110001 ff 100003e80000 02")
        if kind == _LOGIN:
            self.logins.append(request)
            welcome = _token(0xAD, bytes.fromhex("01 74000004 00 100003e8"))
            return _token(0xE3, b"\7\5" + _COLLATION + b"\0") + welcome + _done()
        if kind == _ATTENTION:
            self.cancelled.set()
            return _done(0x20)
        self.statements.append(request.replace(b"\0", b"").decode("latin-1"))
        return self.answer if "SELECT note" in self.statements[-1] else _done()
