"""A mail server on loopback that keeps what it is sent."""

import email
import email.policy
import threading
from contextlib import contextmanager
from socketserver import StreamRequestHandler, ThreadingTCPServer


class _Conversation(StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        while line := self.rfile.readline():
            if line.upper().startswith(b"EHLO") and self.server.starttls:
                self.wfile.write(b"250-hello\r\n250 STARTTLS\r\n")
                continue
            if line.upper().startswith(b"STARTTLS"):
                self.wfile.write(b"220 go on\r\n")
                self.request = self.server.starttls.wrap_socket(self.request, server_side=True)
                self.setup()
                continue
            if line.upper().startswith(b"QUIT"):
                self.wfile.write(b"221 bye\r\n")
                return
            if line.upper().startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                text = b"".join(iter(self.rfile.readline, b".\r\n"))
                self.server.messages.append(email.message_from_bytes(text, policy=email.policy.default))
            self.wfile.write(b"250 ok\r\n")


@contextmanager
def mailbox(starttls=None, tls=None):
    """Yields its port and the list of messages. It offers STARTTLS with one context, and TLS at once with the other."""
    with ThreadingTCPServer(("127.0.0.1", 0), _Conversation) as server:
        server.messages, server.daemon_threads, server.starttls = [], True, starttls
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server.server_address[1], server.messages
        finally:
            server.shutdown()
