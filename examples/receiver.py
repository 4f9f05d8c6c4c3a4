"""A webhook receiver for the tutorial. It listens on loopback, checks each message's signature, and prints it.

PAGER_SECRET=... python examples/receiver.py PORT
"""

import base64
import hmac
import os
import sys
import time
from http.server import BaseHTTPRequestHandler, HTTPServer


def is_genuine(headers, body, secret):
    """Whether the message was signed with this secret in the last five minutes."""
    key = base64.b64decode(secret.removeprefix("whsec_")) if secret.startswith("whsec_") else secret.encode()
    sent_at = headers.get("webhook-timestamp", "")
    signed = f"{headers.get('webhook-id')}.{sent_at}.".encode() + body
    expected = b"v1," + base64.b64encode(hmac.digest(key, signed, "sha256"))
    is_signed = hmac.compare_digest(expected, headers.get("webhook-signature", "").encode())
    return is_signed and abs(time.time() - int(sent_at)) < 300


class Pager(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        is_taken = is_genuine(self.headers, body, self.server.secret)
        print(f"Received: {body.decode()}" if is_taken else "Refused a message with a wrong signature.", flush=True)
        self.send_response_only(204 if is_taken else 401)
        self.end_headers()


if __name__ == "__main__":
    server = HTTPServer(("127.0.0.1", int(sys.argv[1])), Pager)
    server.secret = os.environ["PAGER_SECRET"]
    server.serve_forever()
