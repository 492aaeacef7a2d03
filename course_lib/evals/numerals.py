"""The number reader that `short_answer`, `numeric` and `grounded` share. It reads English, Korean and LaTeX."""

import re
import unicodedata
from decimal import Decimal

ONES = "zero|one|two|three|four|five|six|seven|eight|nine"
TEENS = "ten|eleven|twelve|thirteen|fourteen|fifteen|sixteen|seventeen|eighteen|nineteen"
TENS = "twenty|thirty|forty|fifty|sixty|seventy|eighty|ninety"
SINO_KOREAN = "일|이|삼|사|오|육|칠|팔|구"
SERIES = [(ONES, 0, 1), (TEENS, 10, 1), (TENS, 20, 10), (SINO_KOREAN, 1, 1), ("half", 0.5, 0)]
VALUES = {word: start + step * index for words, start, step in SERIES for index, word in enumerate(words.split("|"))}
SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
SCALES |= {"k": 10**3, "m": 10**6, "bn": 10**9, "십": 10, "백": 100, "천": 10**3, "만": 10**4, "억": 10**8}
DIGITS = r"(?<![a-z\d.])\d{1,20}(?:\.\d{1,20})?"  # The digits of a code or a version, such as B25, are not a number.
PRONOUN = r"(?:(?<=\bno )|(?<=\bthe )|(?<=\bthis ))one\b|one of\b"
WORDS = rf"\b(?!{PRONOUN})(?>(?:{TENS})(?:[- ](?:{ONES})\b)?|{TEENS}|{ONES})\b(?!-\w+(?:st|nd|rd|(?<!mon)th)s?\b)"
NUMBER = r"(?:(?<![\w)%-])-|√|sqrt[{(])?\d+(?:(?:[.,:/]|\^\{?-?| (?=\d{3}\b))\d+)*(?:\\pi|π)?"
LIST_MARKER = r"(?m:^) ?\d\d?[.)] "  # The 1 and the 2 of a numbered list are not numbers.
HALF = "(?: and a half)?"
SCALE = r"(?:dozen|hundred|thousand|million|billion|trillion)\b"


def _convert_numeral(match: re.Match[str]) -> str:
    """Sum the parts of "twenty-one", "1.2 million" or "3만 5천". A scale multiplies the smaller parts before it."""
    parts: list[Decimal] = []
    for word in re.findall(r"[\d.]+|[a-z]+|\w", match[0].lower()):
        if scale := SCALES.get(word):
            smaller = [part for part in parts if part < scale] or parts[-1:]
            parts = [part for part in parts if part not in smaller] + [sum(smaller or [Decimal(1)], Decimal()) * scale]
        elif word in VALUES or not word.isalpha():
            parts.append(Decimal(VALUES.get(word, word)))
    return f"{sum(parts, Decimal()).normalize():f}"


def _convert_fraction(match: re.Match[str]) -> str:
    return f"{int(match[1] or 0) + Decimal(match[2]) / int(match[3]):f}"


def _convert_time(match: re.Match[str]) -> str:
    hour, period = int(match["hour"]), match["period"].lower()
    return f"{hour % 12 + 12 * (period in ('p', '오후')) if period else hour}:{int(match['minute'] or 0):02}"


REWRITES: list[tuple] = [  # Arguments of re.sub, applied in order.
    (rf"{LIST_MARKER}.*(?:\n+{LIST_MARKER}.*)+", lambda match: re.sub(LIST_MARKER, "- ", match[0])),
    (r"(-?)\\[dt]?frac\{(-?\w+)\}\{(\w+)\}", r" \1\2/\3"),  # \frac{1}{8}
    (
        r"\\(?:boxed|text|mathrm)\b|\\[,!()\[\]]|\\(?=[$%])|\{(,)\}|(?<!\d)\*\*|\*\*(?!\d)",
        r"\1",
    ),  # \boxed{7{,}300}, **bold**
    (r"(?<![\d.,])\d{1,3}(?:,\d{3}){1,20}(?!\d)", lambda match: match[0].replace(",", "")),  # 1,200
    (r"~~[^~\n]{1,200}~~", ""),  # struck-out text
    (rf"{DIGITS}e[-+]?\d{{1,2}}\b", lambda match: f"{Decimal(match[0]):f}"),  # 1e-5
    (r"(?<![\w.)])(?=\.\d)", "0"),  # .5
    (rf"(?:{DIGITS} ?|\ba |{WORDS}{HALF}[- ]|\b)(?:{SCALE}(?:(?: and)? {WORDS})? ?){{1,6}}(?<! )", _convert_numeral),
    (rf"{WORDS}{HALF}|{DIGITS}(?:k|bn|(?-i:M)| and a half)\b", _convert_numeral),  # twenty-one, 14k
    (rf"(?:{DIGITS}[십백천만억]{{1,3}}(?: (?=\d+[십백천만원]))?){{1,4}}\d{{0,4}}", _convert_numeral),  # 3만 5천
    (rf"\b(?:(?:{SINO_KOREAN})?[십백천만억] ?){{1,8}}(?:{SINO_KOREAN})?(?= ?[원명개])", _convert_numeral),  # 삼만 원
    (r"/(?=[\d.]{1,20} ?=)", " / "),  # 84/2 = 42 is a division, not a fraction.
    (r"(?<![\w./^])(?:(\d{1,9}) )?(\d{1,9})/([1-9]\d{0,8})(?![./]?\d)", _convert_fraction),  # 1 1/2
    (r"(?<!\d )\b(?:minus |negative |영하 ?|마이너스 ?)(?=[$€£₩]?\d)", "-"),
    (rf"({DIGITS} ?(?:degrees?|°[CF]?)?) below 0\b", r"-\1"),
    (r"(?<![\w)%])-([$€£₩])(?=\d)", r"\1-"),  # -$4
    (r"\bhalf past (\d\d?)\b", r"\1:30"),
    (r"(?<=\d시) ?반(?![품납환드])", " 30분"),
    (r"(?<![\d:])(?P<hour>\d\d?)(?:[:.](?P<minute>\d\d))? ?(?P<period>[ap])\.?m\b", _convert_time),  # 7:40 pm
    (r"(?P<period>오전|오후|)(?:(?<=[전후]) )?(?<!\d)(?P<hour>\d\d?)시(?!간)(?: ?(?P<minute>\d\d?)분)?", _convert_time),
    (r"(?<![\d:])(?P<hour>\d\d?):(?P<minute>\d\d)(?P<period>)(?::00)?(?!:?\d)", _convert_time),  # 07:40:00
]


def normalize_numbers(text: str) -> str:
    """Write each number in plain digits, and each time of day on the 24-hour clock.

    >>> normalize_numbers("Twenty-one boats, 3만 5천 원, minus 1,200, 7:40 pm")
    '21 boats, 35000 원, -1200, 19:40'
    """
    text = re.sub("(?=[¼-¾⅐-⅞])", " ", re.sub(r"(?<=\d)(?=[⁰¹²³⁴-⁹])", "^", text))  # NFKC alone turns 10² into 102.
    text = re.sub(r"[^\S\n]+", " ", unicodedata.normalize("NFKC", text)).translate(str.maketrans("−–‐⁄’", "---/'"))
    for pattern, replacement in REWRITES:
        text = re.sub(pattern, replacement, text, flags=re.IGNORECASE)
    return text


def find_numbers(text: str) -> list[Decimal | str]:
    r"""The numbers in `text`, in order. A time, a power, a root or an ambiguous form such as 1,5 stays a string.

    >>> find_numbers(r"\frac{1}{8} of -5 at 7 pm")
    [Decimal('0.125'), Decimal('-5'), '19:00']
    """
    numbers = re.findall(NUMBER, normalize_numbers(text))
    return [Decimal(number) if re.fullmatch(r"-?\d+(\.\d+)?", number) else number for number in numbers]
