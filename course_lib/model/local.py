"""Find and start the course's model on this machine. Ollama serves it, on loopback only."""

from functools import cache
from pathlib import Path
from typing import Any

from course_lib.adapters import ollama
from course_lib.adapters.extras import import_extra
from course_lib.model.errors import ModelError
from course_lib.model.settings import CONTEXT, TOKENIZER_FILE, Server, get_setting

NOT_RECORDED = (
    "This request is not in the course's recordings, and no local model is there to answer it.\n"
    "To ask anything you like, run this once in a terminal: agent-course model"
)
OUTDATED = (
    "The local model has the chat template of another version of the course.\n"
    "To update it, with no download, run this in a terminal: agent-course model"
)


def get_home_directory() -> Path:
    """The directory for downloads, the model's tokenizer and the server's log."""
    from platformdirs import user_data_path

    return Path(get_setting("COURSE_HOME") or user_data_path("agent-course", appauthor=False)).expanduser()


def get_address() -> str:
    """The local server's host and port. The default port is Ollama's own, so a running Ollama is used."""
    port = get_setting("COURSE_OLLAMA_PORT") or "11434"
    if not (port.isdecimal() and 0 < int(port) < 65536):
        raise ModelError(f"COURSE_OLLAMA_PORT must be a port number, such as 11500, not {port!r}.")
    return f"127.0.0.1:{port}"


def is_enabled() -> bool:
    """False when COURSE_LIVE=0 restricts the course to its recordings."""
    return get_setting("COURSE_LIVE") != "0"


def is_installed() -> bool:
    """Whether `agent-course model` has finished. The tokenizer is the last file that it installs."""
    return (get_home_directory() / TOKENIZER_FILE).exists()


def start_server() -> set[str]:
    """Start the local server unless one is running, and return the names of its models."""
    if (names := ollama.list_models(get_address())) is None:
        try:
            ollama.spawn_server(get_address(), get_home_directory() / "ollama.log")
        except ollama.OllamaError as error:
            raise ModelError(str(error)) from None
    return names or ollama.list_models(get_address()) or set()


def get_local_server(model: str) -> Server:
    """The local server for a request that was not recorded. It is started if necessary."""
    if is_enabled() and model in (start_server() if is_installed() else ollama.list_models(get_address()) or ()):
        return Server(model, f"http://{get_address()}/v1", context=CONTEXT, local=True)
    raise ModelError(NOT_RECORDED)


def count_tokens(text: str) -> int:
    """The number of tokens in `text`, by the tokenizer of the course's model."""
    return len(_load_tokenizer().encode(text).ids)


@cache
def _load_tokenizer() -> Any:
    return import_extra("tokenizers", "model").Tokenizer.from_file(str(get_home_directory() / TOKENIZER_FILE))
