import json
import re
from datetime import date
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from course_lib.agent.calculator import calculator
from course_lib.agent.tools import ToolError
from tests.support import ROOT


def read_rows(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


@pytest.mark.parametrize("row", read_rows(ROOT / "tests/cases/calculator.jsonl"), ids=lambda row: row["expr"])
def test_labelled_expression_gives_expected_result(row):
    if row["result"] is None:
        with pytest.raises(ToolError):
            calculator(expr=row["expr"])
    else:
        assert calculator(expr=row["expr"]) == row["result"]


@pytest.mark.data
def test_gsm8k_annotations_are_reproduced(data_dir):
    answers = " ".join(row["answer"] for row in list(read_rows(data_dir / "gsm8k/test.jsonl"))[:1000])
    annotations = re.findall(r"<<([^=>]*)=([^>]*)>>", answers)
    assert len(annotations) == 3212
    for expr, result in annotations:
        assert float(calculator(expr)) == pytest.approx(float(Fraction(result)), rel=1e-9), expr


RESULTS = {
    "12 + 3 =": "15",
    "−5 + ₩1,000": "995",
    "3 x 4": "12",
    "2π": "6.28318530718",
    "2√9 + 3²": "15",
    "5!": "120",
    "2(3+4)": "14",
    "(1+2)(3+4)": "21",
    "comb(5, 2) + gcd(12, 18) + lcm(4, 6) + sum(1, 2)": "31",
    "sin(radians(30)) + log2(8)": "3.5",
    "100-20-5": "75",
    "100/5/2": "10",
    "2024 - 3 - 5": "2016",
    "1.05 - 0.05": "1",
    "1,005 / 5": "201",
    "17%5": "2",
    "50 % * 8": "4",
    "15% of 80": "12",
    "200 * (1 + 10%)": "220",
    "100%-20%": "0.8",
    "10 % -3": "-2",
    "sqrt(1,600)": "40",
    "round(1248 / 7, 2)": "178.29",
    "round(-2.5)": "-3",
    "round(1250, -2)": "1300",
    "round(pi, 20)": "3.14159265359",
    "floor(1 / 3 * 3) + ceil(0.2)": "2",
    "round(2.5)": "3",
    "round(2.675, 2)": "2.68",
    "1 / 3": "0.333333333333",
    "2 / 3 * 3": "2",
    "1 / 7 / 10**40": "1.42857142857e-41",
    "10**20 / 3": "33333333333333333333.33",
    "2**100": str(2**100),
    "1.0001**10000": "2.71814592682",
    "8**(1/3)": "2",
    "math.sqrt(2)**2": "2",
    "log10(1000) + ln(e)": "4",
    "1.5e3": "1500",
}


@pytest.mark.parametrize("expr", RESULTS)
def test_arithmetic_as_people_write_it(expr):
    assert calculator(expr) == RESULTS[expr]


REFUSED_EXPRESSIONS = {
    "date": [
        *["2024-03-05 - 2024-01-01", "2024-12-25 - 2024-11-10", "2024/3/5 - 2024/1/1", "25/12/2024 - 1/11/2024"],
        *["12-25-2024", "3/5/24 - 1/1/24", "2024.03.05 - 2024.01.01", "2024-03 - 2023-11", "2024 - 03 - 05"],
        *["(2024–12–25) + 30", "03/15 - 02/10", "5 March 2024 - 1", "2024-03-05T10:00"],
    ],
    "time": ["15:20 - 8:50", "1730 - 0915", "17.45 - 09.30", "5pm - 9am", "1h30 * 2"],
    "phone number": ["010-1234-5678", "02-123-4567", "+82-10-0234-5678", "0171 / 2345678", "(020) 7946-1958"],
    "comma": ["round(1,234)", "max(1,200)", "max(1,200, 950)", "1,5", "1.234,56", "1,23,456"],
    "implicit multiplication": ["6/2(1+2)", "2^3(4)", "1/2π", "8 ÷ (1+1)(2+2)"],
    "percentage": ["100 + 10%", "100 - 10% - 5%", "100 + (10% + 5%)", "10%-3", "100 / 50% of 4", "15% 80"],
    "overflow": ["round(1, 10**9)", "1e999999999", "10**3000 * 10**3000", "exp(1000)", "exp(700) * exp(700)"],
    "underflow": ["exp(-1000)", "0.5**100000", "1e-400 * pi", "sqrt(1e-400)"],
    "length": ["1+" * 500_000 + "1", "(" * 100_000, "(" * 400, "-" * 999 + "x"],
    "undefined": ["sqrt(-1)", "log(0)", "0**-1", "1 % 0", "round(1.5, 0.5)", "sqrt(1, 2)", "max()"],
    "code": ["exec(1)", "pi.hex()", "0x10", "1j", "2 # 3", "True", "1if 1else 2", "\0", "x + 1", "..."],
    "notation": ["5€50", "1 1/2", "2²³", "5!!", "1.5!", "factorial(10**9)"],
}


@pytest.mark.parametrize("kind", REFUSED_EXPRESSIONS)
def test_ambiguous_or_unsupported_input_is_refused(kind):
    for expr in REFUSED_EXPRESSIONS[kind]:
        with pytest.raises(ToolError):
            calculator(expr)


@settings(derandomize=True)
@given(st.dates(date(1000, 1, 1)), st.sampled_from(["{y}-{m:02}-{d:02}", "{y}/{m}/{d}", "{d}/{m}/{y}", "{m}-{d}-{y}"]))
def test_a_date_is_never_evaluated(day, template):
    with pytest.raises(ToolError):
        calculator(template.format(y=day.year, m=day.month, d=day.day) + " + 30")


@settings(derandomize=True)
@given(st.integers(), st.integers(), st.decimals(-1000, 1000, places=4))
def test_sums_and_products_are_exact(a, b, c):
    assert Fraction(calculator(f"{a:,} * {b} + {c}")) == a * b + Fraction(c)


@settings(derandomize=True)
@given(st.lists(st.sampled_from([*"0179.,+-*/%^()!e x√", "**", "pi", "max(", "round(", "exp(", "log("]), max_size=10))
def test_any_text_gives_a_number_or_a_tool_error(pieces):
    try:
        result = calculator("".join(pieces))
    except ToolError:
        return
    assert re.fullmatch(r"-?\d+(\.\d+)?(e[-+]\d+)?", result)
