"""The run log: JSON Lines with a header and then one line for each result. It is enough to rebuild the Run."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, get_args

from course_lib.adapters.text_files import encode_json_line, write_atomically
from course_lib.evals.dataset import Case
from course_lib.evals.result import Result, Status
from course_lib.model.redaction import HIDDEN, build_redactor, redact_secrets

FORMAT, VERSION = "agent-course run", 2
NOT_RUN = "The run stopped before this case. Resume it to get a result."
RESULT_FIELDS = [field.name for field in fields(Result) if field.name != "case"]


class LogError(ValueError):
    """A log cannot be read, or cannot be used for this run."""


@dataclass(frozen=True)
class Header:
    """The first line of a log, without the dataset. Version 1 has only `name` and `repeats`."""

    name: str
    repeats: int
    system: str | None = None
    grader: str | None = None
    grader_hash: str | None = None
    settings: dict[str, str | None] | None = None  # None in a log that cannot be resumed


def list_attempts(cases: Sequence[Case], repeats: int) -> list[Result]:
    """A placeholder result for each attempt, in dataset order."""
    return [Result(case, repeat, reason=NOT_RUN, status="error") for case in cases for repeat in range(repeats)]


def read_log(path: str | os.PathLike[str]) -> tuple[Header, list[Result]]:
    """The header of a log of any version, and the latest result of each attempt."""
    if not (file := Path(path).expanduser()).is_file():
        raise LogError(f"There is no log {path}. Create one with run_eval(..., log=...) or run.save(...).")
    with file.open("rb") as stream:
        stored, line_number, line = _parse_header(stream.readline(), path), 1, b"\n"
        try:
            header = Header(**{field.name: stored[field.name] for field in fields(Header) if field.name in stored})
            cases = {row["id"]: _parse_case(**row) for row in stored["dataset"]}
            results = {(each.case.id, each.repeat): each for each in list_attempts([*cases.values()], header.repeats)}
            for line in stream:
                line_number += 1
                if line.strip() and "state" not in (row := json.loads(line)):  # version 1 has "state" lines
                    key = row.pop("case"), row["repeat"]
                    results[key] = _parse_result(results[key].case, row, stored["version"])
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            if line.endswith(b"\n"):  # a crash can truncate only the last line, which then has no line ending
                raise LogError(f"{path}, line {line_number} is invalid ({error!r}). Delete that line.") from None
    return header, list(results.values())


def save_log(path: str | os.PathLike[str], header: Header, results: Sequence[Result]) -> None:
    """Write a complete log. It replaces a saved log or the log of the same outputs, and no other file."""
    with _lock_log(path) as file:
        if _has_content(file):
            old_header, old_results = read_log(file)
            old_outputs, outputs = ([result.output for result in each] for each in (old_results, results))
            if old_header.settings is not None and old_outputs != redact_secrets(outputs):
                raise LogError(f"{path} is the log that another run wrote. Delete it, or use another path.")
        _write_log(file, header, results)


@contextmanager
def open_log(
    path: str | os.PathLike[str], header: Header, attempts: list[Result], resume: bool
) -> Iterator[tuple[list[Result], Callable[[Result], None]]]:
    """Start or resume a log. Yields the results so far, and a function that appends one result."""
    with _lock_log(path) as file:
        if _has_content(file):
            old_header, old_results = read_log(file)
            if not resume:
                raise LogError(f"{path} already holds a run. Pass resume=True to continue it, or use a new path.")
            _check_resumable(path, (old_header, old_results), (header, attempts))
            attempts = [_discard_grade(old, new.case) for old, new in zip(old_results, attempts, strict=True)]
        _write_log(file, header, attempts)
        redact = build_redactor()
        with file.open("ab") as stream:

            def append_result(result: Result) -> None:
                stream.write(encode_json_line(redact(_serialize_result(result))))
                stream.flush()

            yield attempts, append_result


def _discard_grade(result: Result, case: Case) -> Result:
    """The grader may have changed since `result` was logged, so its output is graded again unless it was redacted."""
    if result.output is None or HIDDEN in result.output:
        return replace(result, case=case)
    return replace(
        result, case=case, score=None, status="ungraded", reason="The run stopped before grading this again."
    )


def _check_resumable(path: Any, old: tuple[Header, list[Result]], new: tuple[Header, list[Result]]) -> None:
    if old[0].settings is None:
        raise LogError(
            f"{path} was written by Run.save or by version 0.2.0 or earlier, so it lacks the settings to resume from. "
            "Start the run again with a new log; load_run still reads this one."
        )
    before, after = (redact_secrets(_serialize_header(*log) | (log[0].settings or {})) for log in (old, new))
    names = [name for name in after if name not in ("grader_hash", "settings")]
    if changed := [name for name in names if encode_json_line(before.get(name)) != encode_json_line(after[name])]:
        raise LogError(f"{path} is the log of a different run: {', '.join(changed)} changed. Use a new log.")


def _write_log(file: Path, header: Header, results: Sequence[Result]) -> None:
    rows = [_serialize_header(header, results), *(_serialize_result(r) for r in results if r.reason != NOT_RUN)]
    write_atomically(file, b"".join(map(encode_json_line, redact_secrets(rows))))


def _serialize_header(header: Header, results: Sequence[Result]) -> dict[str, Any]:
    cases = {result.case.id: result.case for result in results}.values()
    rows = [{"id": c.id, "input": c.input, "reference": c.reference, "columns": c.columns} for c in cases]
    return {"format": FORMAT, "version": VERSION, **vars(header), "dataset": rows}


def _serialize_result(result: Result) -> dict[str, Any]:
    return {"case": result.case.id} | {name: getattr(result, name) for name in RESULT_FIELDS}


def _parse_header(line: bytes, path: Any) -> dict[str, Any]:
    try:
        header = json.loads(line)
    except ValueError:
        header = None
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise LogError(f"{path} is not a run log, and was not changed. Use another path.")
    if header.get("version") not in (1, VERSION):
        raise LogError(f"{path} has log format {header.get('version')}, which is newer than {VERSION}. Upgrade.")
    return header


def _parse_case(reference: Any, **values: Any) -> Case:
    return Case(reference=tuple(reference) if isinstance(reference, list) else reference, **values)


def _parse_result(case: Case, row: dict[str, Any], version: int) -> Result:
    if row["status"] not in get_args(Status):
        raise ValueError(f"unknown status {row['status']!r}")
    if version == 1 and not (row["prompt_tokens"] or row["completion_tokens"]):  # it stored 0 for "not measured"
        row |= {"prompt_tokens": None, "completion_tokens": None}
    return Result(case, **row)


def _has_content(file: Path) -> bool:
    return file.exists() and file.stat().st_size > 0


@contextmanager
def _lock_log(path: str | os.PathLike[str]) -> Iterator[Path]:
    from filelock import FileLock, Timeout

    file = Path(path).expanduser().resolve()
    if file.exists() and not file.is_file():
        raise LogError(f"{path} is not a file. Give the log a path such as runs/first.jsonl.")
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(file.with_name(f".{file.name}.lock"), timeout=0):
            yield file
    except Timeout:
        raise LogError(f"Another run is writing to {path}. Wait for it, or use another path.") from None
