"""A mail server on loopback that keeps what it is sent."""

import email
import email.policy
import threading
from contextlib import contextmanager
from socketserver import StreamRequestHandler, ThreadingTCPServer


class _Conversation(StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            if line.upper().startswith(b"QUIT"):
                self.wfile.write(b"221 bye\r\n")
                return
            if line.upper().startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                text = b"".join(iter(self.rfile.readline, b".\r\n"))
                self.server.messages.append(email.message_from_bytes(text, policy=email.policy.default))
            self.wfile.write(b"250 ok\r\n")


@contextmanager
def mailbox():
    """Yields its port and the list of messages."""
    with ThreadingTCPServer(("127.0.0.1", 0), _Conversation) as server:
        server.messages, server.daemon_threads = [], True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_address[1], server.messages
        finally:
            server.shutdown()
