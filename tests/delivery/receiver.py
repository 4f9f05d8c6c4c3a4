"""A webhook's receiver on loopback, which can be made to fail."""

import base64
import hashlib
import hmac
import json
import ssl
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = b"0123456789abcdef0123456789abcdef"
SECRET = "whsec_" + base64.b64encode(KEY).decode()


class Receiver:
    """`answer` takes a message and gives a status, or None to hang. `posts` has every request, `taken` the 2xx."""

    def __init__(self, certificate=None):
        self.posts, self.taken, self.answer = [], [], lambda message: 204
        self.port, self._certificate, self._server = 0, certificate, None
        self.start()

    @property
    def url(self):
        return f"{'https://localhost' if self._certificate else 'http://127.0.0.1'}:{self.port}/hook?token=t0ken"

    @property
    def messages(self):
        """What a receiver that drops repeated ids would act on."""
        return list({message["id"]: message for message in self.taken}.values())

    def start(self):
        receiver, released = self, threading.Event()

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                signed = f"{self.headers['webhook-id']}.{self.headers['webhook-timestamp']}.".encode() + body
                signature = "v1," + base64.b64encode(hmac.new(KEY, signed, hashlib.sha256).digest()).decode()
                receiver.posts.append((self.path, self.headers, body))
                status = receiver.answer(json.loads(body)) if self.headers["webhook-signature"] == signature else 401
                if status is None:
                    released.wait()
                    return
                if 200 <= status < 300:
                    receiver.taken.append(json.loads(body))
                self.send_response(status)
                self.send_header("Location", "/moved")
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server, self._released = ThreadingHTTPServer(("127.0.0.1", self.port), Handler), released
        self._server.handle_error = lambda *_: None
        self.port = self._server.server_port
        if self._certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(self._certificate)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self._released.set()
        self._server.shutdown()
        self._server.server_close()


def write_certificate(path):
    """A self-signed certificate for localhost, with its key in the same file."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=localhost")
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem) + secret)
    return path
