"""Public data sets: read from COURSE_DATA_DIR if it is set, or else downloaded from GitHub and verified by hash."""

import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from course_lib.adapters.text_files import write_atomically
from course_lib.teaching.language import _

CACHE_DIRECTORY = user_cache_path("agent-course", appauthor=False) / "data"
BASE_URL = "https://raw.githubusercontent.com/"
CONNECT_TIMEOUT_SECONDS, READ_TIMEOUT_SECONDS = 3, 20
LineFilter = Callable[[bytes], bool]


class DataError(Exception):
    """A data file is unavailable. The message gives the cause, and then the remedy on a second line."""

    def _render_traceback_(self) -> list[str]:
        """Jupyter shows these lines instead of a traceback."""
        return str(self).splitlines()


def find_local_copy(name: str) -> Path | None:
    """The file under COURSE_DATA_DIR, as in `find_local_copy("gsm8k/test.jsonl")`. None if the variable is unset."""
    if not (data_directory := os.environ.get("COURSE_DATA_DIR")):
        return None
    if not (path := Path(data_directory).expanduser() / name).is_file():
        cause = _("COURSE_DATA_DIR is set, but there is no file {path}.").format(path=path.absolute())
        raise DataError(cause + "\n" + _("Set it to the full path of your copy, or unset it to download the data."))
    return path


def download_file(name: str, origin: str, sha256: str, line_filter: LineFilter | None = None) -> Path:
    """Download a file from `origin` (owner/repository/commit/directory/), unless its cached copy matches `sha256`.

    With `line_filter`, only the lines that it accepts are hashed and saved.

    download_file("gsm8k/test.jsonl", "openai/grade-school-math/3101c7d.../grade_school_math/data/", "3730d31...")
    """
    import httpx2

    url, path = BASE_URL + origin + name.partition("/")[2], CACHE_DIRECTORY / name
    timeout = httpx2.Timeout(READ_TIMEOUT_SECONDS, connect=CONNECT_TIMEOUT_SECONDS)
    try:
        if not (path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == sha256):
            response = httpx2.get(url, timeout=timeout, follow_redirects=True).raise_for_status()
            write_atomically(path, _verify_content(response.content, sha256, line_filter))
        return path
    except httpx2.HTTPStatusError as error:
        cause = _("The request for {url} failed with status {status}.")
        cause = cause.format(url=url, status=error.response.status_code)
    except (httpx2.RequestError, ImportError):  # ImportError: a SOCKS proxy is set, and httpx2 lacks its socks extra
        cause = _("Cannot download {url}. Check the network connection and the proxy settings.").format(url=url)
    except OSError:
        cause = _("Cannot write to the cache directory {directory}.").format(directory=path.parent)
    except (ValueError, KeyError, TypeError):  # a hash mismatch, or a line that line_filter cannot parse
        cause = _("The content of {url} does not match its SHA-256 hash, and was discarded.").format(url=url)
    raise DataError(cause + "\n" + _("Try again later, or set COURSE_DATA_DIR to a directory that contains the data."))


def read_json_lines(path: Path) -> list[dict[str, Any]]:
    """The rows of a JSON Lines file, as in `read_json_lines(Path("gsm8k/test.jsonl"))`."""
    return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]


def _verify_content(content: bytes, sha256: str, line_filter: LineFilter | None) -> bytes:
    if line_filter:
        content = b"".join(line + b"\n" for line in content.splitlines() if line_filter(line))
    if hashlib.sha256(content).hexdigest() != sha256:
        raise ValueError(f"The content does not have the SHA-256 hash {sha256}.")
    return content
