"""Remove secrets from text before it is written to a file, shown or sent to a model."""

import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any
from urllib.parse import quote, quote_plus

from course_lib.model.errors import ModelError
from course_lib.model.settings import read_env_file

HIDDEN = "[hidden]"
MIN_SECRET_LENGTH = 8  # a shorter value, such as "true" or "admin", also occurs in ordinary text
PREFIX_LENGTH = 12  # this many leading characters identify a secret that was truncated
SECRET_NAME = re.compile(
    r"(?i)(KEYS?|TOKEN|SECRET(S|_KEY\w*)?|PASSWORD|PASSWD|_PASS|_PWD|_PAT|CONNECTION_STRING)(_?\d+)?$"
)
COLUMN_SETTING = re.compile(r"(?i:(?!.*(API|ACCESS|SECRET|PRIVATE))\w*KEYS?)=[a-z_]{1,19}")  # PRIMARY_KEY=customer_id
URL_PASSWORD = re.compile(r"://[^\s/:@]*:([^\s/]+)@")
# Text that is a key whatever the environment holds: a bearer token, a URL's key parameter, or a provider's prefix.
KEY_FORMAT = re.compile(
    r"(?:(Bearer |[?&](?:api_?)?key=)|sk-(?<!\wsk-)|gsk_|hf_|xai-|AIza)(?=[\w.*-]{0,99}\d)[\w.~+/=*-]{12,}", re.ASCII
)
# This also matches ordinary data, such as "token: AB12CD34EF56", so it applies to error messages only.
LABELLED_KEY = re.compile(
    r"""(bearer\s+|(?:key|token|secret|password)(?: provided)?["']?\s*[=:]\s*["']?)[\w.~+/=*-]{12,}"""
    r"|\b(?:sk-|gsk_|hf_|xai-|AIza)[\w*-]{8,}|(?<=://)[^\s/@]+(?=@)",
    re.IGNORECASE | re.ASCII,
)
registered_secrets: set[str] = set()  # results of `find_secrets` from other working directories


def find_secrets() -> set[str]:
    """The secret values in the environment and `.env`, in lower case, and as a URL or JSON would encode them."""
    variables = list(os.environ.items())
    with suppress(ModelError):  # the error being redacted may be the one about an unreadable .env file
        variables += read_env_file(strict=False).items()
    values = [
        part.strip()
        for name, value in variables
        if SECRET_NAME.search(name) and not COLUMN_SETTING.fullmatch(f"{name}={value}")
        for part in [value, *(value.split(",") if name.upper().endswith("S") else [])]
    ]
    values += [password for _, value in variables for password in URL_PASSWORD.findall(value)]
    return (
        registered_secrets
        | {
            encoded.lower()
            for value in values
            if len(value) >= MIN_SECRET_LENGTH and not os.path.exists(value)  # noqa: PTH110 (Path rejects a long value)
            for raw in [os.fsencode(value)]
            for encoded in (
                value,
                quote(raw),
                quote(raw, ""),
                quote_plus(raw),
                json.dumps(value)[1:-1],
                repr(value)[1:-1],
            )
        }
    )


def build_redactor(include_words: bool = False) -> Callable[[Any], Any]:
    """A function like `redact_secrets` that reads the secrets once, for use on many values.

    A secret that is one short word, such as "postgres", may be ordinary data too, so it needs `include_words`.
    """
    secrets = [each for each in find_secrets() if include_words or len(each) >= PREFIX_LENGTH or not each.isalpha()]
    prefixes = re.compile("|".join(re.escape(secret[:PREFIX_LENGTH]) for secret in secrets), re.IGNORECASE)

    def redact_text(text: str) -> str:
        pieces, position = [], 0
        while secrets and (match := prefixes.search(text, position)):
            rest = text[match.start() : match.start() + max(map(len, secrets))].lower()
            pieces += [text[position : match.start()], HIDDEN]
            position = max(match.end(), *(match.start() + len(os.path.commonprefix([rest, each])) for each in secrets))
        return KEY_FORMAT.sub(_hide_match, "".join(pieces) + text[position:])

    def redact_value(value: Any) -> Any:
        if value is None or isinstance(value, int | float):
            return value
        if isinstance(value, dict):
            return {redact_key(key): redact_value(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return (list if isinstance(value, list) else tuple)(map(redact_value, value))
        text = str(value)
        return value if len(text) < MIN_SECRET_LENGTH or (redacted := redact_text(text)) == text else redacted

    redact_key = lru_cache(maxsize=1024, typed=True)(redact_value)  # the same keys occur in every row
    return redact_value


def _hide_match(match: re.Match[str]) -> str:
    return f"{match[1] or ''}{HIDDEN}"


def redact_secrets(value: Any) -> Any:
    """Replace each secret from the environment or `.env`, and each API key, in a string or nested lists and dicts.

    redact_secrets({"output": Path(".env").read_text()})   # {"output": "OPENAI_API_KEY=[hidden]"}
    """
    return build_redactor()(value)


def redact_error(message: str) -> str:
    """Like `redact_secrets`, and also replace any value that the message labels as a key, token or password.

    redact_error("Wrong password: hunter2hunter2")   # "Wrong password: [hidden]"
    """
    return LABELLED_KEY.sub(_hide_match, build_redactor(include_words=True)(message))
