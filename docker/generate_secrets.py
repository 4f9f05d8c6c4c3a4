"""Writes the .env file that docker-compose.yml needs. It never replaces one, since the databases keep its passwords."""

import base64
import os
import secrets
import sys
from pathlib import Path

_PASSWORDS = (
    "ADMIN_PASSWORD",
    "AIRFLOW_DB_PASSWORD",
    "API_SECRET",
    "JWT_SECRET",
    "REDIS_PASSWORD",
    "WAREHOUSE_OWNER_PASSWORD",
    "WAREHOUSE_READER_PASSWORD",
)


def main(target: Path) -> None:
    if target.exists():
        print(f"{target} exists already, and is left as it is.")
        return
    # Hexadecimal needs no quoting in a URL.
    values = {name: secrets.token_hex(32) for name in _PASSWORDS}
    values["FERNET_KEY"] = base64.urlsafe_b64encode(secrets.token_bytes(32)).decode()
    os.umask(0o077)
    target.write_text("".join(f"{name}={value}\n" for name, value in values.items()))
    print(f"Wrote {target}. Airflow's user is admin, with the ADMIN_PASSWORD in that file.")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1] / ".env")
