"""The text of a spreadsheet cell as it is displayed, for a closed set of common number formats."""

import re
from datetime import date, time
from decimal import ROUND_HALF_UP, Decimal, localcontext

TOKEN = re.compile(r'"[^"]*"|[\\_*].|\[[^]]*]|General|AM/PM|y+|m+|d+|h+|s+|[#0][#0,.]*|.', re.IGNORECASE)
# Padding, colours and English locale tags display no text.
INVISIBLE = re.compile(r"[_*].|\[(Black|Blue|Green|Red|\$-(409|809|F400|F800))]", re.IGNORECASE)
# Quoted text, an escaped character, a currency tag such as [$€-407], or punctuation.
LITERAL = re.compile(r'"(.*)"|\\(.)|\[\$([^]-]+).*]|([^][A-Za-z0-9#?@])')
DIGITS = re.compile(r"([#0,]*[#0])(?:\.(0*)(#*))?")
DATE_CODES = {"yyyy": "%Y", "yy": "%y", "mmmm": "%B", "mmm": "%b", "mm": "%m", "m": "%m", "dddd": "%A", "ddd": "%a"}
DATE_CODES |= {"dd": "%d", "d": "%d", "hh": "%H", "h": "%H", "ss": "%S", "s": "%S", "am/pm": "%p"}
Table = list[tuple[int, list[str]]]  # the line number and cells of each row


class InvalidCell(str):
    """The reason why a cell cannot be read. It is an error below the header, and ignored in a title above it."""


def format_value(value: object, number_format: str) -> str | None:
    """`format_value(0.25, "0%")` is "25%". The result is None for a format that is not supported."""
    tokens = TOKEN.findall(number_format.replace("mm-dd-yy", "yyyy-mm-dd"))  # Excel's short date varies by computer
    sections: list[list[str]] = [[]]
    for token in tokens:
        if token == ";":
            sections.append([])
        elif not INVISIBLE.fullmatch(token):
            sections[-1].append(token)
    if isinstance(value, date | time):
        return _format_date(value, sections[0])
    if not isinstance(value, int | float) or re.search(r"\[[<>=]", number_format):
        return None
    number = Decimal(f"{value:.15g}" if isinstance(value, float) else value)
    index = 1 if number < 0 else 2 if number == 0 else 0  # the sections are positive;negative;zero
    selected = sections[index] if index < len(sections) and "@" not in sections[index] else sections[0]
    text = _format_number(abs(number), selected)
    return f"-{text}" if text and number < 0 and selected == sections[0] else text


def _format_number(number: Decimal, tokens: list[str]) -> str | None:
    codes = [token for token in tokens if not LITERAL.fullmatch(token)]
    if [code.lower() for code in codes] in (["general"], ["@"]):
        return _join_tokens(tokens, [f"{number:f}"])
    if tokens and set(codes) <= {"?"} and not number:  # an accounting format displays zero as a padded dash
        return _join_tokens(tokens, [""] * len(codes))
    if len(codes) != 1 or not (match := DIGITS.fullmatch(codes[0])) or "." in tokens:
        return None
    integer, required, optional = match.groups("")
    with localcontext(rounding=ROUND_HALF_UP):
        whole, _, fraction = f"{number * 100 ** tokens.count('%'):.{len(required + optional)}f}".partition(".")
    whole = whole.lstrip("0").zfill(integer.count("0"))
    whole = re.sub(r"\B(?=(\d{3})+$)", ",", whole) if "," in integer else whole
    fraction = fraction.rstrip("0").ljust(len(required), "0")
    return _join_tokens(tokens, [f"{whole}.{fraction}" if fraction else whole])


def _format_date(value: date | time, tokens: list[str]) -> str | None:
    codes = [token.lower() for token in tokens if not LITERAL.fullmatch(token)]
    if not codes or not set(codes) <= DATE_CODES.keys():
        return None
    fields = []
    for previous, code, following in zip(["", *codes], codes, [*codes[1:], ""], strict=False):
        is_minute = code in ("m", "mm") and (previous in ("h", "hh") or following in ("s", "ss"))
        directive = "%M" if is_minute else DATE_CODES[code]
        text = value.strftime(directive.replace("%H", "%I") if "am/pm" in codes else directive)
        fields.append(text.removeprefix("0") if len(code) == 1 else text)
    return _join_tokens(tokens, fields)


def _join_tokens(tokens: list[str], fields: list[str]) -> str:
    """Concatenate the literal tokens, with the next of `fields` in place of each other token."""
    matches = map(LITERAL.fullmatch, tokens)
    return "".join("".join(match.groups("")) if match else fields.pop(0) for match in matches).strip()
