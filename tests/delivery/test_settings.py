import pytest

from edrisk.core.errors import EdriskError
from edrisk.workspace.folder import Workspace

SOURCE = '[sources.main]\nlocation = "airflow://dwh"\npassword_env = "READER"\nshow_columns = ["bed"]\n[deliver.x]\n'
SECRET = 'secret_env = "HOOK"\n'


def settings(folder, text):
    (folder / "edrisk.toml").write_text(SOURCE + text)
    return Workspace(folder).settings()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SECRET + 'location = "http://pager.example/in"', "plain http is for loopback only"),
        (SECRET + 'location = "HTTP://127.0.0.1.example/in"', "plain http is for loopback only"),
        (SECRET + 'location = "http://localhost@pager.example/in"', "no user name"),
        (SECRET + 'location = "https://pager.example:port/in"', "https://host:port/path"),
        (SECRET + 'location = "https://u:s3cret@pager.example"', "a password must not be written here"),
        (
            SECRET + 'location = "https://pager.example"\nfields = ["risk", "ward"]',
            "deliver.x.fields: there is no 'ward'",
        ),
        (SECRET + 'location = "https://pager.example"\nschema = "ed"', "schema is a setting of a database only"),
        ('location = "https://pager.example"', "secret_env"),
        ('location = "https://pager.example"\nsecret_env = "whsec_s3cret+="', "the name of an environment variable"),
        ('location = "postgresql://u:s3cret@dwh/x"', "a password must not be written here"),
        ('location = "postgresql://u@dwh/x"\nfields = []', "fields is a setting of a webhook only"),
        ('location = "postgresql://u@dwh/x"\npassword_env = "READER"', "a source's login"),
        ('location = "airflow://dwh"', "a source's login"),
        ('location = "reporting.db"', "must be a URL"),
    ],
)
def test_a_wrong_destination_is_named(tmp_path, text, message):
    with pytest.raises(EdriskError, match=message) as error:
        settings(tmp_path, text)
    assert "s3cret" not in str(error.value)


@pytest.mark.parametrize("host", ["localhost", "127.0.0.2:8080", "[::1]:8080"])
def test_plain_http_is_taken_on_loopback_and_no_record_keeps_the_address(tmp_path, host):
    read = settings(tmp_path, f'{SECRET}location = "http://{host}/t0ken"\nfields = ["bed", "visit_id"]')
    assert read.deliver["x"].is_webhook
    assert "t0ken" not in read.model_dump_json()
