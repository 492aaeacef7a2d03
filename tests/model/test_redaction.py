import json
from pathlib import Path
from urllib.parse import quote, quote_plus

import pytest

from course_lib.model.redaction import redact_error, redact_secrets

SECRET = 'Zq8/w+Xk "pé"=9fLm&2rT'


@pytest.fixture(autouse=True)
def empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path(".env").touch()


def test_secrets_come_from_both_the_environment_and_dot_env(monkeypatch):
    monkeypatch.setenv("MY_KEY", "made-up-0123456789")
    Path(".env").write_text("MY_KEY=made-up-0123456789-longer", encoding="utf-8")
    assert redact_secrets("made-up-0123456789, made-up-0123456789-longer.") == "[hidden], [hidden]."


@pytest.mark.parametrize(
    "encode", [str, str.upper, quote, quote_plus, lambda text: quote(text, ""), json.dumps, lambda text: text[:15]]
)
def test_an_encoded_or_truncated_secret_is_hidden(monkeypatch, encode):
    monkeypatch.setenv("SERVICE_TOKEN", SECRET)
    assert redact_secrets(f"a {encode(SECRET)} b").replace('"', "") == "a [hidden] b"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DB_PASSWORD", "hunter2!x"),
        ("smtp_pass", "hunter2!x"),
        ("API_KEYS", "another-key-1,hunter2!x"),
        ("SECRET_KEY_BASE", "hunter2!x"),
        ("GITHUB_PAT", "hunter2!x"),
        ("API_KEY_2", "hunter2!x"),
        ("DATABASE_URL", "postgres://app:hunter2!x@db/shop"),
    ],
)
def test_a_short_secret_is_hidden_at_any_depth(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    nested = {"rows": [("hunter2!x", 3, None)], "hunter2!x": Path("hunter2!x")}
    assert redact_secrets(nested) == {"rows": [("[hidden]", 3, None)], "[hidden]": "[hidden]"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Error: sk-abcdef123456 is wrong", "Error: [hidden] is wrong"),
        ("Bearer eyJhbGci0iJIUzI1NiJ9", "Bearer [hidden]"),
        ("/v1?key=made-up-000000&q=1", "/v1?key=[hidden]&q=1"),
    ],
)
def test_an_api_key_that_is_in_no_variable_is_hidden(text, expected):
    assert redact_secrets(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "We use postgres.",
        "token: AB12CD34EF56",
        "task-20240305-000001",
        "SK-100234560000",
        "hf_hub_download",
        "true",
        "customer_id",
    ],
)
def test_ordinary_data_is_unchanged(monkeypatch, text):
    monkeypatch.setenv("DB_PASSWORD", "postgres")
    monkeypatch.setenv("PRIMARY_KEY", "customer_id")
    monkeypatch.setenv("USE_TOKEN", "true")
    assert redact_secrets(text) == text


def test_the_path_of_a_key_file_is_not_a_secret(monkeypatch, tmp_path):
    monkeypatch.setenv("SSH_KEY", str(tmp_path / ".env"))
    assert redact_secrets(str(tmp_path)) == str(tmp_path)


def test_an_error_message_also_loses_one_word_secrets_and_labelled_values(monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "postgres")
    assert redact_error("postgres, token: AB12CD34EF56") == "[hidden], token: [hidden]"
