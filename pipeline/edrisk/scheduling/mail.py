"""Mails failures through Airflow's SMTP provider, which only logs it when a mail cannot be sent."""

from collections.abc import Sequence
from copy import deepcopy
from email.utils import getaddresses

from airflow.providers.smtp.hooks.smtp import SmtpHook
from airflow.providers.smtp.notifications.smtp import SmtpNotifier
from airflow.sdk import conf
from airflow.sdk.exceptions import AirflowException, AirflowFailException

_IMPLICIT_TLS_PORT = 465


class _Hook(SmtpHook):
    """Sends through a connection that has no extras, which the provider's own hook cannot."""

    first_recipient = ""

    @property
    def from_email(self) -> str:
        # Many servers take mail only from the login's own address.
        login = self.smtp_user if "@" in self.smtp_user else None
        return super().from_email or conf.get("email", "from_email", fallback=None) or login or self.first_recipient

    # By default the provider connects with TLS and then asks for STARTTLS too, which no server allows.
    @property
    def use_ssl(self) -> bool:
        return super().use_ssl and (not super().smtp_starttls or self.port in (None, _IMPLICIT_TLS_PORT))

    @property
    def smtp_starttls(self) -> bool:
        return super().smtp_starttls and not self.use_ssl


def notifier_for(to: str) -> SmtpNotifier:
    """A notifier that mails each failure to these addresses, through Airflow's connection smtp_default."""
    body = "<pre>{{ edrisk_reason | e }}</pre><p>Report: {{ edrisk_report | e }}</p>"
    return SmtpNotifier(to=to, subject="{{ edrisk_subject }}", html_content=body)


def with_defaults(notifier: SmtpNotifier) -> SmtpNotifier:
    """A copy that chooses a sender and a kind of TLS where neither it nor its connection does."""
    completed, hook = deepcopy(notifier), _Hook(notifier.smtp_conn_id, notifier.auth_type)
    hook.first_recipient = getaddresses([notifier.to] if isinstance(notifier.to, str) else list(notifier.to))[0][1]
    completed.hook = hook
    return completed


def check(notifiers: Sequence[SmtpNotifier]) -> None:
    """Connect and log in for each, and send nothing. Raises AirflowFailException with the cause."""
    for notifier in notifiers:
        try:
            with deepcopy(notifier.hook):
                pass
        except (AirflowException, OSError) as error:
            raise AirflowFailException(
                f"Failures cannot be mailed through the connection {notifier.smtp_conn_id} ({error}). Check its host, "
                "port and login. For a server without TLS, set its extras disable_ssl and disable_tls to true."
            ) from None
