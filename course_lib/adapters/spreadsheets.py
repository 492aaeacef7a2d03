"""Read the rows of a CSV, TSV, xlsx, JSON or JSON Lines file, each with its line number, changing no value."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

from course_lib.adapters.cells import InvalidCell, Table
from course_lib.adapters.text_files import read_text

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
MAX_HEADER_ROW = 50
ERROR_VALUE = re.compile(r"#(N/[AD]|NV|[A-Z/0_¡¿]+[!?])")  # such as #N/A, #DIV/0! and #NAME?
SEPARATOR_ROW = re.compile(r"[-:]*|```")  # an empty row, or the syntax of a Markdown table
Lines = Iterable[tuple[int, list[str]]]
Rows = Iterator[tuple[int | str, Any]]
HeaderScorer = Callable[[list[str]], int]  # how much a row resembles the header; 0 is not at all


class DatasetError(ValueError):
    """A dataset cannot be used. The message names the file and line, or the case."""


class Numeral(str):
    """A JSON number as it was written, so that 1.10 does not become 1.1."""


def read_rows(path: Path, score_header: HeaderScorer, encoding: str | None = None) -> Rows:
    """Yield (line number, row) for each row: `read_rows(Path("cases.csv"), lambda cells: "input" in cells)`."""
    if not path.is_file():
        raise DatasetError(f"There is no file {path}. Check the name, and the working directory ({Path.cwd()}).")
    try:
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            return _read_table(_select_sheet(path, score_header), path, score_header)
        text = re.sub(r"\r+\n|\r", "\n", unicodedata.normalize("NFC", read_text(path, encoding)))
    except (OSError, ValueError) as error:
        raise DatasetError(str(error)) from None
    if path.suffix.lower() in JSON_SUFFIXES:
        return _read_json(text, path, score_header)
    # The delimiter is the one that gives the best header.
    delimiter = max("\t,;|", key=lambda delimiter: _find_header(_parse_csv(text, delimiter), score_header)[:3])
    return _read_table(list(_parse_csv(text, delimiter)), path, score_header)


def read_data_frame(frame: Any) -> list[dict[Any, Any]]:
    """The rows of a pandas DataFrame, with a named index as a column: `read_data_frame(frame)[0]["input"]`."""
    frame = frame.reset_index([name for name in frame.index.names if name is not None and name not in frame])
    if frame.columns.has_duplicates:
        raise DatasetError(f"The DataFrame has duplicate names in its columns {list(frame)}. Rename or remove one.")
    return frame.to_dict("records")


def build_row(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    """Like `dict(pairs)`, but a duplicate name raises `ValueError`."""
    row = {}
    for name, value in pairs:
        if name in row:
            raise ValueError(f"the name {name!r} is used twice. Rename or remove one.")
        row[name] = value
    return row


def _read_json(text: str, path: Path, score_header: HeaderScorer) -> Rows:
    """Read consecutive JSON values. Each is a row or a list of rows; a .json file may wrap its list in an object."""
    decoder = json.JSONDecoder(parse_int=Numeral, parse_float=Numeral, object_pairs_hook=build_row)
    value_start, line, start, end = re.compile(r"[^\s,]"), 1, 0, 0
    while match := value_start.search(text, end):
        line, start, is_first = line + text.count("\n", start, match.start()), match.start(), end == 0
        try:
            value, end = decoder.raw_decode(text, start)
            if path.suffix.lower() == ".json" and isinstance(value, dict) and is_first and not text[end:].strip():
                value = _unwrap_rows(value, score_header)
        except (ValueError, RecursionError) as error:
            raise DatasetError(f"{path}, line {line}: invalid JSON dataset: {error}") from None
        if isinstance(value, list):
            yield from ((f"{line}, item {index}", row) for index, row in enumerate(value, 1))
        else:
            yield line, value


def _unwrap_rows(document: dict[str, Any], score_header: HeaderScorer) -> Any:
    keys = []
    for key, value in document.items():
        rows = [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
        if isinstance(value, dict) and isinstance(_unwrap_rows(value, score_header), list):
            raise ValueError(f"the key {key!r} has a nested list of rows. Move it to the top level, or remove it.")
        if any(key in ("cases", "data", "examples") or score_header(list(row)) for row in rows):
            keys.append(key)
    if len(keys) > 1:
        raise ValueError(f"each of the keys {keys} has a list of rows. Merge them, or keep one in each file.")
    return document[keys[0]] if keys else document


def _parse_csv(text: str, delimiter: str) -> Lines:
    csv.field_size_limit(2**31 - 1)
    reader, line = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True), 1
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = reader.line_num + 1
    except csv.Error:
        yield (
            line,
            [InvalidCell('a quotation mark is misplaced. Quote the whole cell, and write any in it as "".')],
        )


def _select_sheet(path: Path, score_header: HeaderScorer) -> Table:
    """The one visible sheet with a table. A sheet with no header and one cell a row contains only notes."""
    from course_lib.adapters.workbooks import read_sheets  # openpyxl is slow to import

    sheets = read_sheets(path)
    titles = [
        title
        for title, lines in sheets.items()
        if any(score_header(cells) or _count_values(cells) > 1 for _, cells in lines)
    ]
    if len(titles) > 1:
        raise DatasetError(f"{path} has tables on the sheets {titles}. Merge them, or hide all but one.")
    return sheets[titles[0]] if titles else []


def _count_values(cells: list[str]) -> int:
    return sum(bool(cell) and not isinstance(cell, InvalidCell) for cell in cells)


def _find_header(lines: Lines, score_header: HeaderScorer) -> tuple[int, int, int, list[str]]:
    """The score, negated line number, width and cells of the row that most resembles the header."""
    candidates = [(score_header(cells), -line, len(cells), cells) for line, cells in islice(lines, MAX_HEADER_ROW)]
    return max(candidates, default=(0, 0, 0, []))


def _read_table(lines: Table, path: Path, score_header: HeaderScorer) -> Rows:
    score, negated_line, _, header = _find_header(lines, score_header)
    if not score:
        first_rows = [cells for _, cells in lines[:2]]
        raise DatasetError(
            f"{path} has no column named Question or input in its first {MAX_HEADER_ROW} rows, which begin "
            f"{first_rows!s:.200}. Add a header such as Question,Answer or input,reference."
        )
    header_line, header_size = -negated_line, max(2, _count_values(header))
    for line, cells in lines:
        try:
            if line < header_line and _count_values(cells) >= header_size:
                raise ValueError(f"a full row is above the header on line {header_line}. Move it below, or delete it.")
            if line >= header_line and not SEPARATOR_ROW.fullmatch("".join(cells)):
                row = _match_header(header, cells)
                if cells != header:
                    yield line, row
        except ValueError as error:
            raise DatasetError(f"{path}, line {line}: {error}") from None


def _match_header(header: list[str], cells: list[str]) -> dict[str, str]:
    pairs = list(zip_longest(header, cells, fillvalue=""))
    for index, (name, cell) in enumerate(pairs):
        if isinstance(cell, InvalidCell):
            raise ValueError(cell)
        if ERROR_VALUE.fullmatch(cell):
            raise ValueError(f"column {index + 1} has the error value {cell}. Correct its formula.")
        if cell and not name and not (index == 0 and cell.isdecimal()):  # pandas writes its row index with no name
            raise ValueError(
                f"{cell!r:.60} is in column {index + 1}, which has no name. "
                "Name the column, or put quotation marks around a cell that contains the delimiter."
            )
    return build_row((name, cell) for name, cell in pairs if name)
