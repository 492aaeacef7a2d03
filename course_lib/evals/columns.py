"""Decide which columns of a row are the input and the references, and convert their values to text."""

import json
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from course_lib.adapters.spreadsheets import Numeral

INPUT_NAMES = re.compile(r"input|question|prompt|query|질문|입력")
REFERENCE_NAMES = re.compile(
    r"(?P<stem>(reference|expected|correct|gold|ideal|target)(_?answer|_?output)?|answer|ground_?truth|정답|답)s?"
    r"(_?(1|(?P<later_number>\d\d?)))?"
)
PRINTED_LIST = re.compile(r"""[\[(]['"].*['"],?[\])]""", re.DOTALL)  # as pandas writes ['Bombay', 'Mumbai'] to CSV


def normalize_column_name(name: object) -> str:
    """`normalize_column_name("Expected Answer")` is "expected_answer"."""
    return "_".join(str(name).lower().replace("-", " ").split())


@lru_cache
def find_columns(names: tuple[str, ...], is_saved_case: bool) -> tuple[str, list[str]]:
    """The input column and the reference columns. In a saved case, `input` and `reference` have priority.

    find_columns(("question", "answer", "answer_2"), False)   # ("question", ["answer", "answer_2"])
    """
    inputs = ["input"] if is_saved_case else list(filter(INPUT_NAMES.fullmatch, names))
    if len(inputs) != 1:
        raise ValueError(f"exactly one column must be named input or question, and the columns are {list(names)}.")
    matches = [match for match in map(REFERENCE_NAMES.fullmatch, names) if match]
    if is_saved_case:
        matches = [match for match in matches if match["stem"] == "reference" or match["later_number"]]
    references = [match[0] for match in matches]
    if len({match["stem"] for match in matches if not match["later_number"]}) > 1:
        raise ValueError(f"any of the columns {references} could be the reference. Rename all but one.")
    return inputs[0], references


def parse_references(cells: list[Any], is_table: bool) -> str | tuple[str, ...] | None:
    """`parse_references(["Seoul", "", ["서울"]], False)` is ("Seoul", "서울")."""
    values: list[Any] = []
    for cell in cells:
        if is_table and isinstance(cell, str) and PRINTED_LIST.fullmatch(cell):
            raise ValueError(f"{cell:.60} could be one reference or several. Use numbered columns, or JSON Lines.")
        values.extend(cell if isinstance(cell, list | tuple) or getattr(cell, "ndim", 0) > 0 else [cell])
    references = tuple(filter(None, map(convert_to_text, values)))
    return references if len(references) > 1 else references[0] if references else None


def convert_to_text(value: Any) -> str:
    """The text of an id, input or reference, or "" if it is blank. pandas stores the integer 96 as 96.0."""
    if isinstance(value, Mapping | list | tuple | set):
        raise ValueError(f"an id, input or reference must be text, not {value!r:.60}.")
    text = str(value).removesuffix(".0") if isinstance(value, float) else str(value)
    return "" if convert_value(value) is None or not text.strip() else text


def convert_value(value: Any) -> Any:
    """Convert a JSON number to a number, an array to a list, and a missing value from pandas to None."""
    if isinstance(value, str):
        return json.loads(value) if isinstance(value, Numeral) else value
    if isinstance(value, dict):
        return {key: convert_value(item) for key, item in value.items()}
    if isinstance(value, list) or getattr(value, "ndim", 0) == 1:
        return [convert_value(item) for item in value]
    return None if str(value) in ("nan", "<NA>", "NaT") else value


def format_chat_input(value: Any) -> Any:
    """Join a list of chat messages into one text, with their roles unless it is a single user message."""
    if not (isinstance(value, list) and all(isinstance(each, Mapping) and "role" in each for each in value)):
        return value
    messages = [(message["role"], convert_to_text(message.get("content"))) for message in value]
    if not all(content for _, content in messages):
        raise ValueError("a chat message in the input has no content. Fill it in, or remove the message.")
    is_single = [role for role, _ in messages] == ["user"]
    return messages[0][1] if is_single else "\n\n".join(f"{role}: {content}" for role, content in messages)
