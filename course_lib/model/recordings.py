"""Real replies of the course's model, stored under a hash of their request."""

import hashlib
import json
import os
import threading
from functools import cache
from pathlib import Path
from typing import Any

from course_lib.model.errors import ModelError

RECORDING_DIRECTORY = Path(__file__).parent.parent / "data" / "recordings"

# Fields that change how a reply is delivered or billed, and not what it says.
_DELIVERY_FIELDS = {"stream", "stream_options", "encoding_format", "user", "metadata", "store", "service_tier"}
_write_lock = threading.Lock()


def normalize_request(request: dict[str, Any]) -> dict[str, Any]:
    """A request in canonical form, so that a new version of the SDK still finds its recording."""
    normalized = {name: value for name, value in request.items() if name not in _DELIVERY_FIELDS and value is not None}
    if "max_completion_tokens" in normalized:  # Ollama ignores this newer name
        normalized["max_tokens"] = normalized.pop("max_completion_tokens")
    if isinstance(normalized.get("stop"), str):
        normalized["stop"] = [normalized["stop"]]
    if normalized.get("n") == 1:
        del normalized["n"]
    if "messages" in normalized:
        normalized["messages"] = [
            {k: v for k, v in message.items() if v is not None} for message in normalized["messages"]
        ]
    return {
        name: int(value) if value in (0.0, 1.0) and type(value) is float else value
        for name, value in normalized.items()
    }


def key(request: dict[str, Any]) -> str:
    """The hash under which the reply to `request` is stored."""
    normalized = normalize_request(request)
    if "messages" in normalized:
        normalized["messages"] = [
            _normalize_tool_calls(each) if each.get("tool_calls") else each for each in normalized["messages"]
        ]
    return hashlib.sha256(json.dumps(normalized, sort_keys=True).encode()).hexdigest()[:24]


def _normalize_tool_calls(message: dict[str, Any]) -> dict[str, Any]:
    """Ignore the JSON spacing of tool calls, which a framework rewrites and the model never sees."""
    try:
        calls = [
            [call["id"], call["function"]["name"], json.loads(call["function"]["arguments"])]
            for call in message["tool_calls"]
        ]
    except (KeyError, TypeError, ValueError):  # the server will report the malformed call
        return message
    return message | {"content": message.get("content", ""), "tool_calls": calls}


@cache
def load_recordings() -> dict[str, dict[str, Any]]:
    """Every recording by key: {"key", "seconds", "response"}. A `.new` file is one that is still being recorded."""
    files = [*sorted(RECORDING_DIRECTORY.glob("*.jsonl.new")), *sorted(RECORDING_DIRECTORY.glob("*.jsonl"))]
    lines = (line for file in files for line in file.read_bytes().split(b"\n")[:-1])
    try:
        return {entry["key"]: entry for entry in map(json.loads, lines)}
    except (ValueError, KeyError, TypeError):
        raise ModelError(f"The recordings in {RECORDING_DIRECTORY} are corrupt. Install the course again.") from None


def save_recording(entry: dict[str, Any]) -> None:
    """Append `entry` to the recordings, if `agent-course record` is running. At any other time nothing is written."""
    if path := os.environ.get("COURSE_RECORD"):
        with _write_lock, Path(path).open("a", encoding="utf-8", newline="\n") as file:
            file.write(json.dumps(entry, ensure_ascii=False) + "\n")
            load_recordings()[entry["key"]] = entry
