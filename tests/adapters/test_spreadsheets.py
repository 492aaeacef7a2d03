import csv
import datetime
import json
import random
import re
import tracemalloc
import unicodedata
import zipfile

import openpyxl
import pandas as pd
import pytest

from course_lib.evals.dataset import Case, DatasetError, collect_cases, load_dataset
from tests.support.datasets import load_text

ACCOUNTING = r'_("$"* #,##0.00_);_("$"* \(#,##0.00\);_("$"* "-"??_);_(@_)'
CLEAN_CSV = 'input,reference,slice\n"한국의 수도는, 어디?",서울,ko\nAgent number?,007,en\n'
CASES = [Case("1", "한국의 수도는, 어디?", "서울", {"slice": "ko"}), Case("2", "Agent number?", "007", {"slice": "en"})]
SEMICOLON_CSV = "input;reference;slice\n한국의 수도는, 어디?;서울;ko\nAgent number?;007;en\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp949", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN_CSV,
        CLEAN_CSV.replace("\n", "\r\n"),
        CLEAN_CSV.replace("\n", "\r"),
        CLEAN_CSV.replace("\n", ",\n"),
        SEMICOLON_CSV,
        SEMICOLON_CSV.replace(";", "\t"),
        "```\n| input | reference | slice |\n|---|:-:|--|\n"
        "| 한국의 수도는, 어디? | 서울 | ko |\n|Agent number?|007|en|\n```",
        "sep=;\n" + SEMICOLON_CSV,
        "Question, set one\n\n" + SEMICOLON_CSV,
        CLEAN_CSV.replace("\nAgent", "\n\n,,\ninput,reference,slice\nAgent"),
        CLEAN_CSV.replace("input,reference,slice", " Question , Expected Answer,SLICE"),
        CLEAN_CSV.replace("input,reference", "질문,정답"),
    ],
)
def test_table_variants_give_the_same_cases(tmp_path, text, encoding):
    assert load_text(tmp_path, text, file_encoding=encoding) == CASES


def test_decomposed_hangul_is_composed(tmp_path):
    assert load_text(tmp_path, unicodedata.normalize("NFD", CLEAN_CSV)) == CASES


def test_random_utf8_cells_round_trip_through_csv(tmp_path):
    rng, path = random.Random(0), tmp_path / "cases.csv"
    for _ in range(100):
        rows = [["".join(rng.choices('ab,;\t"\n é€한글✅→∑😀', k=8)).strip() for _ in "ab"] for _ in range(3)]
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, delimiter=rng.choice(",;\t")).writerows([["input", "reference"], *rows])
        assert [[case.input, case.reference] for case in load_dataset(path)] == rows


def test_single_column_keeps_commas_and_long_cells(tmp_path):
    assert [case.input for case in load_text(tmp_path, "input\nHello, world\n" + "x" * 200_000)] == [
        "Hello, world",
        "x" * 200_000,
    ]


def test_json_layouts(tmp_path):
    rows = [{"examples": [{"a": 1}], "input": "a"}, {"input": "b"}]
    assert load_text(tmp_path, json.dumps(rows, indent=2), "a.json") == collect_cases(rows)
    assert load_text(tmp_path, json.dumps({"name": "set", "cases": rows}), "a.json") == collect_cases(rows)
    assert load_text(
        tmp_path, json.dumps({"meta": {"tags": ["a"]}, "prompt": "p", "tests": rows}), "a.json"
    ) == collect_cases(rows)
    assert load_text(tmp_path, "\n\n".join(map(json.dumps, rows)), "a.jsonl") == collect_cases(rows)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.csv", "", "a.csv"),
        ("a.csv", "input,reference\n", "a.csv"),
        ("a.csv", "Our checks\nAsked;Answer\nWhy?;So\n", "Asked.*Answer"),
        ("a.csv", "title\n" * 50 + "input,reference\na,b\n", "50"),
        ("a.csv", 'input,reference\n"two\nlines",x\n,y\n', "a.csv, line 4"),
        ("a.csv", "input,reference\nHello, world,x\n", "a.csv, line 2"),
        ("a.csv", "Question,Answer,\nPrice?,1,500\n", "line 2.*500"),
        ("a.csv", "Question,,Answer\nPrice?,note,5\n", "line 2.*note"),
        ("a.csv", ",Question\nnote,Price?\n", "line 2.*note"),
        ("a.csv", "Price?,5\nQuestion,Answer\nWhy?,So\n", "line 1"),
        ("a.csv", 'input,reference\na,b\n"open,x\nc,d\n', "a.csv, line 3"),
        ("a.csv", "input,input\na,b\n", "line 1.*input"),
        *(("a.csv", f"input,reference\na,b\nc,{error}\n", "line 3") for error in ["#N/A", "#DIV/0!", "#NAME?", "#NV"]),
        ("a.jsonl", '{"input": "a"}\n{"input": \n', "a.jsonl, line 2"),
        ("a.jsonl", '{"input": "a"}\n{"input": "b", "answer": "x", "answer": "y"}', "line 2.*answer"),
        ("a.jsonl", "[" * 100_000, "a.jsonl, line 1"),
        ("a.json", '[{"input": "a"},\n{"reference": "b"}]', "a.json.*item 2"),
        ("a.json", '[{"input": "a"},\n{"input": "b"}', "a.json"),
        ("a.json", '{"examples": [{"input": "a"}], "cases": [{"input": "b"}]}', "examples.*cases"),
        ("a.json", '{"data": [{"input": "a"}], "holdout": [{"input": "b"}]}', "data.*holdout"),
        ("a.json", '{"cases": [{"input": "a"}], "cases": [{"input": "b"}]}', "cases"),
        ("a.xlsx", "input\na\n", "a.xlsx"),
        ("a.csv", "input\n\0", "a.csv"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_invalid_file_is_refused_with_its_location(tmp_path, name, text, expected):
    with pytest.raises(DatasetError, match=expected):
        load_text(tmp_path, text, name)


def test_explicit_encoding_is_used(tmp_path):
    assert load_text(tmp_path, "input\nМосква\n", file_encoding="cp1251", encoding="cp1251") == [Case("1", "Москва")]


def test_pandas_row_index_is_skipped(tmp_path):
    frame = pd.DataFrame({"input": ["a", "b"], "reference": ["x", "y"]})
    frame.to_csv(tmp_path / "a.csv")
    frame.to_excel(tmp_path / "a.xlsx")
    assert load_dataset(tmp_path / "a.csv") == load_dataset(tmp_path / "a.xlsx") == collect_cases(frame)


def build_sheet(*rows):
    sheet = openpyxl.Workbook().active
    for row in rows:
        sheet.append(row)
    return sheet


def load_sheet(directory, sheet, replacement=(b"^", b"")):
    """Save and load the workbook. `replacement` edits its XML, to give what openpyxl does not write."""
    sheet.parent.save(directory / "source.xlsx")
    with zipfile.ZipFile(directory / "source.xlsx") as source, zipfile.ZipFile(directory / "cases.xlsx", "w") as target:
        for name in source.namelist():
            target.writestr(name, re.sub(*replacement, source.read(name)))
    return load_dataset(directory / "cases.xlsx")


@pytest.mark.parametrize(
    ("value", "number_format", "expected"),
    [
        (7, "000", "007"),
        (1.1, "0.00", "1.10"),
        (2.5, "0", "3"),
        (0.1 + 0.2, "General", "0.3"),
        (0, "General", "0"),
        (0.125, "0.0%", "12.5%"),
        (-1234.5, '"$"#,##0.00', "-$1,234.50"),
        (1200, '#,##0"원"', "1,200원"),
        (True, "General", "TRUE"),
        (datetime.date(2024, 3, 5), "d mmm yyyy", "5 Mar 2024"),
        (datetime.date(2024, 3, 5), 'yyyy"년" m"월" d"일"', "2024년 3월 5일"),
        (datetime.date(2024, 3, 5), "mm-dd-yy", "2024-03-05"),
        (datetime.time(14, 5), "h:mm AM/PM", "2:05 PM"),
        (25, '0"%"', "25%"),
        (25, r"0\%", "25%"),
        (0.125, "0.##%", "12.5%"),
        (1234.5, "#,##0.0#", "1,234.5"),
        (1234.5, r"#,##0.00\ [$€-407]", "1,234.50 €"),
        (30000, "[$₩-412]#,##0", "₩30,000"),
        (-5, "#,##0_);[Red](#,##0)", "(5)"),
        (-5, "0;[Red]0", "-5"),
        (-5, "0;-0", "-5"),
        (-5, "0.0;@", "-5.0"),
        (30000, "#,###", "30,000"),
        (0.5, "0.00", "0.50"),
        (1200, ACCOUNTING, "$1,200.00"),
        (0, ACCOUNTING, "$-"),
        (3, '0"; or more"', "3; or more"),
        (3, 'General" km"', "3 km"),
        (7, "@", "7"),
        (1e30, "0", "1" + "0" * 30),
        (1e-7, "General", "0.0000001"),
        ("007", "0.00E+00", "007"),
        (datetime.time(14, 30), 'h"시" mm"분"', "14시 30분"),
        (datetime.time(0, 5, 9), "mm:ss", "05:09"),
        (datetime.datetime(2024, 3, 5, 9, 7), "DD/MM/YYYY HH:MM", "05/03/2024 09:07"),
        (datetime.date(2024, 3, 5), r"[$-F800]dddd\,\ mmmm\ dd\,\ yyyy", "Tuesday, March 05, 2024"),
        (datetime.date(2024, 3, 5), 'd "days into" mmmm', "5 days into March"),
    ],
)
def test_xlsx_cell_is_read_as_displayed(tmp_path, value, number_format, expected):
    sheet = build_sheet(["My cases"], [], ["Question", "Answer"], ["q", value])
    sheet.merge_cells("A1:B1")
    sheet["B4"].number_format = number_format
    assert load_sheet(tmp_path, sheet) == [Case("1", "q", expected)]


@pytest.mark.parametrize(
    "number_format",
    [
        "000-0000-0000",
        "[h]:mm",
        "0.00E+00",
        "# ?/?",
        '#,##0,"k"',
        "[>9]0;0.0",
        "[$-412]dddd",
        "mm:ss.0",
        ";;;",
        "mmmmm",
    ],
)
def test_unsupported_format_is_refused_by_cell(tmp_path, number_format):
    sheet = build_sheet(["Question", "Answer"], ["q", 1.104])
    sheet["B2"].number_format = number_format
    with pytest.raises(DatasetError, match="B2"):
        load_sheet(tmp_path, sheet)


@pytest.mark.parametrize("format_id", [b"31", b"32", b"55"])
def test_regional_built_in_format_is_refused_by_cell(tmp_path, format_id):
    sheet = build_sheet(["Question", "Answer"], ["q", 45717])
    sheet["B2"].number_format = "0%"
    with pytest.raises(DatasetError, match="B2"):
        load_sheet(tmp_path, sheet, (b'numFmtId="9"', b'numFmtId="%s"' % format_id))


EMPTY_RESULT = rb"<v ?/>|<v></v>"


@pytest.mark.parametrize("stored", [b"<v/>", b"", b"<v>0</v>"])
def test_uncalculated_formula_is_refused_by_cell(tmp_path, stored):
    sheet = build_sheet(["Question", "Answer"], ["q", "a"], ["=A2", "=B2"])
    with pytest.raises(DatasetError, match="A3"):
        load_sheet(tmp_path, sheet, (EMPTY_RESULT, stored))


def test_calculated_formula_gives_its_saved_value(tmp_path):
    sheet = build_sheet(["Question", "Answer"], ["q", "=1-1"])
    sheet.parent.calculation.fullCalcOnLoad = None
    assert load_sheet(tmp_path, sheet, (EMPTY_RESULT, b"<v>0</v>")) == [Case("1", "q", "0")]


def test_merged_value_applies_to_each_row(tmp_path):
    sheet = build_sheet(["Question", "Split"], ["a", "test"], ["b"], ["c"], ["d", "dev"])
    sheet.merge_cells("B2:B4")
    assert [case.split for case in load_sheet(tmp_path, sheet)] == ["test", "test", "test", "dev"]


@pytest.mark.parametrize(
    ("edit_sheet", "expected"),
    [
        (lambda sheet: sheet.merge_cells("A3:B3"), "B3"),
        (lambda sheet: sheet.row_dimensions.group(3, hidden=True), "A3"),
        (lambda sheet: sheet.column_dimensions.group("B", "D", hidden=True), "B1"),
        (lambda sheet: sheet.cell(3, 2, "#REF!"), "line 3.*#REF!"),
        (lambda sheet: sheet.cell(3, 5, "note"), "line 3.*note"),
        (lambda sheet: sheet.parent.create_sheet("More").append(["Question"]), "Sheet.*More"),
        (lambda sheet: sheet.parent.create_sheet("More").append(["Why?", "So"]), "Sheet.*More"),
    ],
)
def test_ambiguous_workbook_is_refused_with_its_location(tmp_path, edit_sheet, expected):
    sheet = build_sheet(["Question", "Answer"], ["a", "x"], ["b", "y"])
    edit_sheet(sheet)
    with pytest.raises(DatasetError, match=expected):
        load_sheet(tmp_path, sheet)


def test_notes_and_hidden_sheets_are_skipped(tmp_path):
    sheet = build_sheet(["Question", "Answer"], ["a", "x"])
    sheet.parent.create_sheet("Notes", 0).append(["Read me first"])
    sheet.parent.copy_worksheet(sheet).sheet_state = "hidden"
    assert load_sheet(tmp_path, sheet) == [Case("1", "a", "x")]


def test_workbook_memory_depends_only_on_filled_cells(tmp_path):
    sheet = build_sheet(["Question", "Answer"], ["a", "x"])
    sheet["Z1048576"].font = openpyxl.styles.Font(bold=True)
    merged = b'</sheetData><mergeCells><mergeCell ref="B2:B1048575"/><mergeCell ref="C5:XFD1048575"/></mergeCells>'
    tracemalloc.start()
    try:
        assert load_sheet(tmp_path, sheet, (b"</sheetData>", merged)) == [Case("1", "a", "x")]
        assert tracemalloc.get_traced_memory()[1] < 20_000_000
    finally:
        tracemalloc.stop()
