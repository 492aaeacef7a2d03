"""Read a request log that another program wrote, as CSV, xlsx or JSON Lines."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from course_lib.adapters.spreadsheets import DatasetError, read_rows
from course_lib.evals.dataset import INPUT_NAMES, normalize_column_name

ALIASES = {"request_id": "id", "user_id": "user", "timestamp": "time"}
ALIASES |= dict.fromkeys(["answer", "response", "completion", "출력", "답변"], "output")
TEXT_FIELDS = ("id", "input", "output", "time", "user", "error", "feedback")
# The fields that a Request shares with a Result, and the parser for each one's cell.
MEASUREMENTS: dict[str, Callable[[Any], Any]] = {
    "seconds": float,
    "prompt_tokens": int,
    "completion_tokens": int,
    "trace": lambda value: dict(json.loads(value) if isinstance(value, str) else value),
}


def read_external_rows(path: Path) -> Iterator[dict[str, Any]]:
    """Yield the arguments of a `Request` for each row: `next(read_external_rows(Path("log.csv")))["input"]`."""
    has_output = False
    for line, row in read_rows(path, lambda header: len({"input", "output"} & set(map(_get_field_name, header)))):
        cells = {normalize_column_name(name): value for name, value in row.items()} if isinstance(row, dict) else {}
        for name in list(cells):
            if (field_name := _get_field_name(name)) not in cells:
                cells[field_name] = cells.pop(name)
        if "input" not in cells:
            raise DatasetError(f"{path}, line {line}: a request needs an input column, and this row has {list(cells)}.")
        has_output |= "output" in cells
        values = {name: cells.pop(name, None) for name in (*TEXT_FIELDS, *MEASUREMENTS)}
        if str(values["error"]).lower() in ("false", "0", "no", "none", "null"):
            del values["error"]
        try:
            values = {
                name: MEASUREMENTS.get(name, str)(cell) for name, cell in values.items() if cell not in (None, "")
            }
        except (ValueError, TypeError) as error:
            raise DatasetError(f"{path}, line {line}: invalid seconds, token count or trace ({error}).") from None
        yield {"id": f"line {line}", "input": "", "output": None, **values, "columns": cells}
    if not has_output:
        raise DatasetError(f"{path} has no output column. Rename the column of answers to output.")


def _get_field_name(column_name: str) -> str:
    name = normalize_column_name(column_name)
    return "input" if INPUT_NAMES.fullmatch(name) else ALIASES.get(name, name)
