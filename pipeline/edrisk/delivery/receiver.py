"""Posts a message to a webhook, signed as the Standard Webhooks specification says."""

import base64
import hmac
import os
import ssl
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path
from urllib.parse import urlsplit

from edrisk.core.errors import EdriskError
from edrisk.delivery.protocol import Unreachable
from edrisk.settings.destinations import Destination

_ENCODED = b"whsec_"
_TRY_LATER = (408, 425, 429)


class Refused(EdriskError):
    """The receiver has answered that it will not take a message."""


class Receiver:
    """A webhook's far end. http.client knows of no proxy or redirect, so a message goes to its address or nowhere.

    Faults never quote the address, which may hold a token, nor the answer, which may echo the message.
    """

    def __init__(self, destination: Destination, base: Path) -> None:
        self._address, self._seconds = urlsplit(destination.location), destination.timeout_seconds
        self._key = _key(os.environ.get(destination.secret_env or "", ""))
        self._tls = None
        try:
            if self._address.scheme == "https":
                self._tls = ssl.create_default_context(cafile=destination.ca_file and base / destination.ca_file)
        except OSError:
            raise EdriskError("ca_file cannot be read. Name a file of certificates in PEM form.") from None

    @contextmanager
    def connected(self) -> Iterator[HTTPConnection]:
        """A connection whose certificate is verified. Raises Unreachable, or EdriskError for an untrusted one."""
        host, port = self._address.hostname or "", self._address.port
        link = (
            HTTPSConnection(host, port or 443, timeout=self._seconds, context=self._tls)
            if self._tls
            else HTTPConnection(host, port or 80, timeout=self._seconds)
        )
        try:
            with closing(link):
                link.connect()
                yield link
        except ssl.SSLCertVerificationError as error:
            raise EdriskError(
                f"The receiver's certificate is not trusted ({error.verify_message}). "
                "Renew it, or name the hospital's own authority in ca_file."
            ) from None
        except TimeoutError:
            raise Unreachable(f"The receiver did not answer within {self._seconds} s.") from None
        except (OSError, HTTPException) as error:
            cause = getattr(error, "strerror", None) or type(error).__name__
            raise Unreachable(f"The receiver cannot be reached ({cause}). Check it, and location.") from None

    def post(self, message_id: str, body: bytes) -> None:
        """Return once the receiver has answered 2xx. Raises Refused, or as `connected` does."""
        sent_at = str(int(time.time()))
        signature = hmac.digest(self._key, f"{message_id}.{sent_at}.".encode() + body, "sha256")
        headers = {
            "Content-Type": "application/json",
            "User-Agent": "edrisk",
            "webhook-id": message_id,
            "webhook-timestamp": sent_at,
            "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
        }
        target = (self._address.path or "/") + (f"?{self._address.query}" if self._address.query else "")
        with self.connected() as link:
            link.request("POST", target, body, headers)
            with link.getresponse() as answer:
                status = answer.status
        if status >= 500 or status in _TRY_LATER:
            raise Unreachable(f"The receiver answered HTTP {status}.")
        if not 200 <= status < 300:
            advice = " Redirects are not followed: put the new address in location." if 300 <= status < 400 else ""
            raise Refused(f"The receiver refused message {message_id} with HTTP {status}.{advice}")


def _key(secret: str) -> bytes:
    key = os.fsencode(secret.strip())
    if key.startswith(_ENCODED):
        try:
            key = base64.b64decode(key.removeprefix(_ENCODED), validate=True)
        except ValueError:
            raise EdriskError("The signing secret starts with whsec_, and the rest is not base64.") from None
    if not key:
        # The name is not repeated, in case the secret itself was written there.
        raise EdriskError("The environment variable that secret_env names is not set. Set it.")
    return key
