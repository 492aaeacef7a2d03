"""One canonical form for equivalent texts: letter case, accents, articles, dates, units and currency symbols."""

import re
import unicodedata
from contextlib import suppress
from functools import lru_cache

from course_lib.evals.numerals import normalize_numbers

MONTH_NAMES = "january february march april may june july august september october november december"
MONTHS = {key: name for index, name in enumerate(MONTH_NAMES.split()) for key in (name, name[:3], name[:4], index + 1)}
MONTH = rf"\b({'|'.join(key for key in MONTHS if isinstance(key, str))})\b"
UNIT_NAMES = """$ dollar usd 달러, € euro eur 유로, £ pound gbp, ₩ won krw 원, ¥ yen 엔, cent, % percent 퍼센트,
    m metre meter 미터, km kilometre kilometer 킬로미터, cm centimetre centimeter, mm, ft foot feet, inch, mile,
    kg kilogram kilo 킬로그램, g gram, mg, lb, ml, l litre liter 리터, ° degree, c celsius, f fahrenheit,
    second 초, minute min 분, hour hr h 시간, day, week, month 개월, year"""
UNITS = {name: names.split()[0] for names in UNIT_NAMES.split(",") for name in names.split()}
UNIT = f"(?:{'|'.join(map(re.escape, UNITS))})"
# Korean attaches particles, and then a form of 이다, 하다 or 되다, to a word without changing what the word means.
PARTICLE = "[이가은는을를의에로와과도만님씨쯤간요다야죠고며]|으로|에서|에게|께서|부터|까지|이내"
ENDING = "[입습합됩]니다|[예어해돼]요|[었였겠했]|되[었어]|라[고는서]|지만|인데|하[다고며]|하지만|일(?= [것겁거])"
WORD_END = rf"(?=(?:{PARTICLE}){{0,3}}(?:{ENDING}|이?나 |\b))"
ARTICLE = r"\b(?:[Tt]he|[Aa]n|a|(?<![\w,] )A) (?=\w)(?!(?:is|or|and)\b)"  # The A of "Gate A" is not an article.
IDENTIFIER = r"[^\W가-힣]+(?:(?:[.@/?]|(?<=\d)[:^]|(?<=[a-z])\+)[^\W가-힣]+)*(?:[-+#]+(?![-+#\w]))?"  # a@b.com, B+
TOKEN = re.compile(rf"(?:(?<![\w)%])-(?=\d))?{IDENTIFIER}|[가-힣]+|[^\s'\"“”‘`{{}}■]")

REWRITES: list[tuple] = [  # Arguments of re.sub, applied in order to lower-case text.
    (r"\bcan(?:'t|not)\b|(\w)n't\b", lambda match: f"{match[1] or 'can'} not"),
    (r"'(?:s|m|d|re|ve|ll)\b|(?<=\d)(?:st|nd|rd|th)\b|(?<=\d{4})년", ""),
    (r"\b(?<![.@/])([a-z])\. ?(?=[a-z]\.)", r"\1"),  # u.s.
    (r"(?<![\d.])(\d+\.\d*)0(?!\.?\d)", lambda match: match[1].rstrip("0").rstrip(".")),  # 1200.00
    (r"\b(\d{4})[-/.]0?(1[0-2]|[1-9])[-/.]0?(\d\d?)\b", lambda match: f"{match[3]} {MONTHS[int(match[2])]} {match[1]}"),
    (r"\b(\d{4} )?(1[0-2]|[1-9])월(?: ?(\d\d?)일)?", lambda m: f"{m[3] or ''} {MONTHS[int(m[2])]} {m[1] or ''} "),
    (rf"\b0?(\d\d?)(?: of |[ -]){MONTH}(?:[-,. ]+(?=\d{{4}}))?", lambda match: f"{match[1]} {MONTHS[match[2]]} "),
    (rf"{MONTH}\.? 0?(\d\d?)\b(?![:.]\d)(?: ?,(?= ?\d{{4}}))?", lambda match: f"{match[2]} {MONTHS[match[1]]} "),
    (rf"{MONTH}[.,]? (?=\d{{4}})", lambda match: f"{MONTHS[match[1]]} "),
    (r"(?<=[\d%일원]) ?- ?(?=[$€£₩]?\d)|~|\bthrough\b", " to "),  # 3-5
    (r"\bper cent\b", "%"),
    (r" ?/ ?(?=(?:day|week|month|year|hour|night|person)\b)", " per "),
    (r" & ", " and "),
    (r"\bnon[- ](?=[a-z])", "non"),
    (r"(?:\bus)?(\b[a-z]{1,2}\$|[$€£₩¥]|\b(?:usd|eur|gbp|krw)) ?(-?\d+(?:\.\d+)?[a-z]*)", r" \2 \1"),  # $14 is 14 $
    (rf"(?<=\d)[ -]?({UNIT})s?(?:(?<!\w)|{WORD_END})", lambda match: f" {UNITS[match[1]]} "),  # 42 metres is 42 m
    (r"(?<![\w.@-])(\d+(?:\.\d+)?)(?=[a-z]{2,3}\b)", r"\1 "),  # 100mb is 100 mb
    (r"(?<= )(km|m|mile) +(?:per |/)(h|s)(?:our|econd)?\b", r"\1/\2"),
    (r"(?<=° ) ?(c|f)(?:elsius|ahrenheit)\b", r"\1"),
    (r"(?:^|\n) ?[-*•] ", " , "),  # Bullets are the items of a list.
    (r" -+ |\n", " — "),
]


@lru_cache(maxsize=64)  # one grade needs the reference several times
def canonicalize(text: str) -> str:
    """The tokens of `text` in canonical form, each followed by one space.

    >>> canonicalize("The café isn't open on May 18th: $1,200.00")
    'cafe is not open on 18 may : 1200 $ '
    """
    with suppress(UnicodeError):  # This succeeds only on UTF-8 that was decoded as Windows-1252, such as "cafÃ©".
        text = text.encode("cp1252").decode()
    text = re.sub(r"\bmay(?= [a-z])", "might", re.sub(ARTICLE, "", normalize_numbers(text)))  # The month is May.
    text = re.sub(r"(?<=\d) ?M(?=(?:W|Wh|V|A|J|Hz|Pa)\b)", " mega", text)  # Case distinguishes MW from mW,
    text = re.sub(r"(?<=\d) ?([KMGT])b\b", r" \1bit", text)  # and Mb from MB.
    text = unicodedata.normalize("NFD", text.casefold())
    text = unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", text))
    for pattern, replacement in REWRITES:
        text = re.sub(pattern, replacement, text)
    return "".join(f"{token} " for token in TOKEN.findall(text))


def find_quantities(tokens: str) -> list[tuple[str, str]]:
    """Each number in canonical text, with its unit or "": `find_quantities("14 $ ")` is `[("14", "$ ")]`."""
    return re.findall(rf"(?<!\S)(-?\d[\d.:]*) (° [cf] |{UNIT} |)", tokens)
