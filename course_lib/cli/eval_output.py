"""What `agent-course eval` writes: the report's files, and text for the terminal."""

import itertools
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from course_lib.adapters.extras import MissingExtraError
from course_lib.adapters.text_files import remove_control_characters
from course_lib.model import ModelError
from course_lib.model.redaction import redact_error, redact_secrets

if TYPE_CHECKING:
    from course_lib.evals.run import Run

BROKEN_EXIT_CODE = 2


def print_safely(text: str, is_error: bool = False) -> None:
    """Print `text` without secrets or terminal escapes, and with any character that the stream lacks escaped."""
    stream = sys.stderr if is_error else sys.stdout
    text, encoding = (
        remove_control_characters(redact_error(text) if is_error else redact_secrets(text)),
        stream.encoding,
    )
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


@contextmanager
def report_errors() -> Iterator[None]:
    """Print an exception and continue. Left uncaught it would give exit code 1, which means a failed gate."""
    try:
        yield
    except (ValueError, OSError, ModelError, MissingExtraError) as error:
        print_safely(str(error), is_error=True)
    except Exception:
        print_safely(traceback.format_exc(), is_error=True)


def create_log(output_directory: Path) -> Path:
    """Create an empty log with the next number, so that no two runs share one, even if they start together."""
    if output_directory.is_file():
        raise ValueError(f"--out must be a directory, and {output_directory} is a file.")
    output_directory.mkdir(parents=True, exist_ok=True)
    used_numbers = [int(path.stem[4:]) for path in output_directory.glob("run-*") if path.stem[4:].isdecimal()]
    for number in itertools.count(max(used_numbers, default=0) + 1):
        log = output_directory / f"run-{number:03}.jsonl"
        with suppress(FileExistsError):
            log.touch(exist_ok=False)
            break
    return log


def write_report(run: "Run", log: Path, baseline: "Run | None" = None, **gate_settings: Any) -> int:
    """Save the dashboard and the CSV beside `log`, print the verdict, and return its exit code."""
    from course_lib.evals.report import dashboard, save_csv

    page = dashboard(run, baseline=baseline, **gate_settings)
    html_path = _save_beside(log, ".html", page.save)
    csv_path = _save_beside(log, ".csv", partial(save_csv, run, baseline=baseline))
    print_safely(f"\n{page}\n\nDashboard: {html_path}\nCSV: {csv_path}\nLog: {log}")
    if any(result.status in ("error", "ungraded") for result in run.results):
        print_safely(f"To finish only the cases with no grade, run the same command with --resume {log}")
    return page.verdict.exit_code


def _save_beside(log: Path, suffix: str, save: Callable[[Path], None]) -> Path:
    """Save under the log's name or, where `save` refuses to overwrite that file, under the next numbered name."""
    for number in itertools.count(1):
        path = log.with_name(f"{log.stem}{f'-{number}' if number > 1 else ''}{suffix}")
        with suppress(FileExistsError):
            save(path)
            break
    return path
