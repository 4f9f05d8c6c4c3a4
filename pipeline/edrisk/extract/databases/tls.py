"""What a URL's options say about TLS, for sources and destinations alike.

A URL that says nothing gets TLS where the server offers it. One that asks for TLS, or names a certificate, gets TLS or
an error. Left to themselves, the drivers ignore several such options and connect in clear text.
"""

import os
import re
import ssl
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import URL

from edrisk.extract.databases.options import OptionFault, options_of, take_flag

CONTRADICTION = "both turns TLS off and asks for it or names a certificate. Remove one of the two."
_POSTGRESQL_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
_MYSQL_MODES = ("disabled", "preferred", "required", "verify_ca", "verify_identity")
_ADVICE = {
    "postgresql": "TLS failed: check sslmode, and that sslrootcert names the server's authority.",
    "mysql": "TLS failed: check that the server offers it, and that ssl_ca names its authority. "
    "Only ?ssl=false connects in clear text to a server whose TLS does not work.",
    "mssql": "TLS failed: add the server's authority to the system's, or name its certificate with "
    "?Encrypt=strict&ServerCertificate=FILE. ?TrustServerCertificate=yes encrypts without checking it.",
    "oracle": "TLS failed: check that the port is the listener's for TCPS, and that the system or wallet_location "
    "has the server's authority.",
}


def advice(extra: str, message: str) -> str | None:
    """What to do about a driver's failure to connect, if it failed at TLS."""
    # PostgreSQL's refusal of a login mentions SSL whenever it was in use.
    is_of_tls = re.search(r"SSL|TLS|[Cc]ertificate|Encryption not supported", message) and "FATAL:" not in message
    return _ADVICE.get(extra) if is_of_tls else None


def for_postgresql(url: URL) -> URL:
    """The URL with an `sslmode` as strict as its other options. In libpq's default, a failed check means clear text."""
    options: dict[str, Any] = dict(url.query)
    is_wanted, stated = take_flag(options, "ssl"), options.get("sslmode")
    mode = stated or ("disable" if is_wanted is False else os.environ.get("PGSSLMODE"))
    if mode not in (None, *_POSTGRESQL_MODES):
        raise OptionFault(f"must give sslmode as one of {', '.join(_POSTGRESQL_MODES)}.")
    least = "require" if is_wanted or "sslcert" in options else "disable"
    if "sslrootcert" in options:
        least = "verify-ca" if mode and options["sslrootcert"] != "system" else "verify-full"
    if (stated == "disable" or is_wanted is False) and (least != "disable" or mode != "disable"):
        raise OptionFault(CONTRADICTION)
    if mode or least != "disable":
        options["sslmode"] = max(mode or least, least, key=_POSTGRESQL_MODES.index)
    return url.set(query=options)


class MySQLTls(NamedTuple):
    """The URL without its TLS options, and what they mean. `context` is None where TLS is turned off."""

    url: URL
    context: ssl.SSLContext | None
    is_required: bool


def for_mysql(url: URL) -> MySQLTls:
    """Reads the options of MySQL's own client, of SQLAlchemy and of both drivers."""
    options = _of_option_file(url) | options_of(url)
    asked = {name.replace("-", "_"): options.pop(name) for name in list(options) if name.startswith("ssl")}
    mode = (asked.pop("ssl_mode", None) or asked.pop("sslmode", "preferred")).lower()
    if mode not in _MYSQL_MODES:
        raise OptionFault(f"must give ssl_mode as one of {', '.join(_MYSQL_MODES)}.")
    is_wanted, is_disabled = take_flag(asked, "ssl"), take_flag(asked, "ssl_disabled")
    of_name = [take_flag(asked, f"ssl_{key}") for key in ("check_hostname", "verify_identity", "verify_server_cert")]
    checks_name = mode == "verify_identity" or any(of_name)
    verifies = take_flag(asked, "ssl_verify_cert") or checks_name or mode == "verify_ca"
    files = {key: asked.pop(f"ssl_{key}", None) for key in ("ca", "capath", "cert", "key", "cipher")}
    if asked:
        raise OptionFault(
            f"has the option {min(asked)}, which MySQL's drivers do not know. docs/reference/databases.md lists them."
        )

    is_required = bool(is_wanted or verifies or mode == "required" or any(files.values()))
    is_off = is_wanted is False or is_disabled or mode == "disabled"
    if is_off and is_required:
        raise OptionFault(CONTRADICTION)
    if is_off or ("unix_socket" in options and not is_required):
        return MySQLTls(url.set(query=options), None, False)
    verifies = bool(verifies or files["ca"] or files["capath"])
    checks_name = checks_name or (verifies and mode != "verify_ca" and False not in of_name)
    return MySQLTls(url.set(query=options), _context(verifies, checks_name, **files), is_required)


def _of_option_file(url: URL) -> dict[str, Any]:
    """The drivers ignore the TLS options of a my.cnf once they are given a context."""
    from pymysql.optionfile import Parser

    path, group = url.query.get("read_default_file"), url.query.get("read_default_group")
    if not (path or group):
        return {}
    file, section = Parser(), str(group or "client")
    file.read(Path(str(path or "/etc/my.cnf")).expanduser())
    names = [name for name in file.options(section) if name.startswith("ssl")] if file.has_section(section) else []
    # A name alone means that it is on.
    return {name: file.get(section, name) if dict(file.items(section))[name] else "true" for name in names}


def _context(
    verifies: bool,
    checks_name: bool,
    *,
    ca: str | None,
    capath: str | None,
    cert: str | None,
    key: str | None,
    cipher: str | None,
) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = checks_name
    context.verify_mode = ssl.CERT_REQUIRED if verifies else ssl.CERT_NONE
    try:
        if ca or capath:
            context.load_verify_locations(ca, capath)
        elif verifies:
            context.load_default_certs()
        if cert:
            context.load_cert_chain(cert, key, password="")
        if cipher:
            context.set_ciphers(cipher)
    except OSError as error:
        raise OptionFault(f"names a certificate, key or cipher that cannot be used ({error.strerror}).") from None
    return context
