"""Read the visible sheets of an xlsx workbook as text, at a cost that depends only on the filled cells."""

import unicodedata
from bisect import bisect_left, bisect_right
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from typing import Any

from openpyxl import load_workbook
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.utils import get_column_letter
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

from course_lib.adapters.cells import InvalidCell, Table, format_value


def read_sheets(path: Path) -> dict[str, Table]:
    """The rows of each visible sheet, by title: `read_sheets(Path("cases.xlsx"))["Sheet1"]`."""
    try:
        with closing(load_workbook(path, read_only=True)) as book:
            return {sheet.title: _read_sheet(sheet) for sheet in book.worksheets if sheet.sheet_state == "visible"}
    except Exception as error:  # a corrupt workbook can fail in zipfile, in the XML parser or in openpyxl
        raise ValueError(f"{path} is not a readable workbook ({error}). Save it as xlsx, with no password.") from error


def _read_sheet(sheet: Any) -> Table:
    # The public readers allocate every empty cell, or omit merged ranges and hidden rows. Their parser does neither.
    book, rows = sheet.parent, defaultdict[int, dict[int, str]](dict)
    # A script that cannot calculate formulas stores no result, or stores 0 and sets this flag.
    placeholders = (None, 0) if b'fullCalcOnLoad="1"' in book._archive.read("xl/workbook.xml") else (None,)

    class Parser(WorkSheetParser):
        def parse_cell(self, element: Any) -> None:
            cell = super().parse_cell(element)
            line, column = cell["row"], cell["column"]
            if cell["data_type"] == "n" and cell["value"] in placeholders and element.find(FORMULA_TAG) is not None:
                rows[line][column] = _reject_cell(line, column, "is a formula with no saved value. Save it in Excel")
            elif cell["value"] is not None and (text := _format_cell(sheet, cell)):
                rows[line][column] = text

    with sheet._get_source() as source:
        parser = Parser(source, sheet._shared_strings, True, book.epoch, book._date_formats, book._timedelta_formats)
        list(parser.parse())
    _fill_merged_ranges(rows, parser.merged_cells.mergeCell if parser.merged_cells else [])
    hidden_columns = [each for each in parser.column_dimensions.values() if each.get("hidden") in ("1", "true")]
    for line, cells in rows.items():
        is_hidden = parser.row_dimensions.get(str(line), {}).get("hidden") in ("1", "true")
        for column in cells:
            if is_hidden or any(int(each["min"]) <= column <= int(each["max"]) for each in hidden_columns):
                cells[column] = _reject_cell(line, column, "is hidden or filtered out. Unhide it, or delete it")
    return [(line, [cells.get(column + 1, "") for column in range(max(cells))]) for line, cells in sorted(rows.items())]


def _fill_merged_ranges(rows: dict[int, dict[int, str]], ranges: list[Any]) -> None:
    """Copy each merged value to the non-empty rows that it spans."""
    lines = sorted(rows)
    for area in ranges:
        if text := rows.get(area.min_row, {}).get(area.min_col):
            for line in lines[bisect_left(lines, area.min_row) : bisect_right(lines, area.max_row)]:
                rows[line][area.min_col] = text
            if (column := area.min_col + 1) <= area.max_col:
                rows[area.min_row][column] = _reject_cell(area.min_row, column, "is merged across columns. Unmerge it")


def _format_cell(sheet: Any, values: dict[str, Any]) -> str:
    cell = ReadOnlyCell(sheet, **values)
    if isinstance(cell.value, str):
        return unicodedata.normalize("NFC", cell.value).strip()
    if isinstance(cell.value, bool):
        return str(cell.value).upper()
    # openpyxl reports a built-in format that it does not know, such as a Korean date, as General.
    is_unknown = cell.number_format == "General" and 0 < cell.style_array.numFmtId < 164
    number_format = f"(built-in {cell.style_array.numFmtId})" if is_unknown else cell.number_format
    reason = f"has the unsupported format {number_format}. Choose a simpler one, or save the sheet as CSV UTF-8"
    return format_value(cell.value, number_format) or _reject_cell(cell.row, cell.column, reason)


def _reject_cell(line: int, column: int, reason: str) -> InvalidCell:
    return InvalidCell(f"cell {get_column_letter(column)}{line} {reason}.")
