"""Results of the slow benchmarks, saved one at a time so that an interrupted run can be resumed."""

import json
from pathlib import Path
from typing import Any

RESULTS_DIRECTORY = Path(__file__).parent / "results"  # not committed: the rows quote the public data


def load_results(name: str) -> list[dict[str, Any]]:
    """The rows saved so far for the run `name`."""
    path = RESULTS_DIRECTORY / f"{name}.jsonl"
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()] if path.exists() else []


def save_result(name: str, row: dict[str, Any]) -> None:
    """Append `row` to the run `name`."""
    RESULTS_DIRECTORY.mkdir(exist_ok=True)
    with (RESULTS_DIRECTORY / f"{name}.jsonl").open("a", encoding="utf-8") as file:
        file.write(json.dumps(row) + "\n")
