"""Graders for live traffic, which has no references. They detect some failures, and cannot prove an answer right."""

import operator
import re
import unicodedata
from decimal import Decimal
from typing import Any

from course_lib.evals.dataset import Case
from course_lib.evals.grading import Grade, Reference, extract_answer, normalize_text, quote_texts
from course_lib.evals.numerals import find_numbers, normalize_numbers

REFUSAL = re.compile(
    r"(?i)\b(?:I|we)(?: do not| don['’]t) (?:know|have (?:any |enough |that |the )?(?:information|access))"
    r"|\b(?:cannot|can['’]t|could not|couldn['’]t|unable to|not able to) (?:find|answer|determine|help)"
    r"|\bnot (?:specified|mentioned|stated)\b"
    r"|\bno information\b|모르겠|모릅니다|(?:찾을|알|답할|답변할) 수 없|찾지 못"
)
OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "×": operator.mul, "/": operator.truediv}
OPERAND = r"(-?\d{1,30}(?:\.\d{1,30})?)"
EQUATION = re.compile(rf"(?<![\d.:]){OPERAND} ?([-+*×/]) ?{OPERAND} ?= ?{OPERAND}")
# Operands that need no source: exponents, halves, percentages, and the units of the clock and the calendar.
CONSTANTS = frozenset(map(Decimal, [1, 2, 3, 7, 12, 24, 60, 100, 365, 1000]))
WORD = re.compile(r"[^\W\d_가-힣]+")  # Hangul ends a word, because Korean attaches particles to a name.
# These words are capitalised at the start of a sentence, and are not names.
FUNCTION_WORDS = re.compile(
    r"(?i)an?|the|i|it|its|he|his|she|her|we|our|you|your|they|their|there|here|this|that|these|those|yes|no|not|"
    r"in|on|at|to|of|for|from|by|with|as|if|so|and|but|or|after|before|since|because|when|while|about|around|"
    r"according|based|therefore|thus|then|however|also|sorry|sure|please|unfortunately|approximately|each|both|all|"
    r"only|one|final|answer|result|total"
)
FEEDBACK_SCORES = dict.fromkeys(["true", "up", "yes", "good", "👍"], "1")
FEEDBACK_SCORES |= dict.fromkeys(["false", "down", "no", "bad", "👎"], "0")


def answered(output: str, reference: Reference = None, *, question: str = "") -> Grade:
    """Pass unless the output is empty, repeats the question or refuses: `answered("I could not find it.")` fails."""
    if not (answer := extract_answer(output)):
        return 0.0, "There is no answer."
    if answer == normalize_text(question):
        return 0.0, "The answer only repeats the question."
    if match := REFUSAL.search(answer):
        return 0.0, f"The answer gives up: {quote_texts(match[0])}."
    return 1.0, "There is an answer."


def no_failed_step(output: str, reference: Reference = None, *, trace: dict[str, Any] | None) -> Grade:
    """Pass when no step ended in an error: `no_failed_step(trace.answer, trace=trace.to_dict())`."""
    if not trace or "steps" not in trace:
        return None, "There is no trace to check."
    for number, step in enumerate(trace["steps"], 1):
        if step.get("failed"):
            return 0.0, f"Step {number} failed: {quote_texts(str(step.get('observation')))}."
    return 1.0, "No step failed."


def grounded(output: str, reference: Reference = None, *, question: str, trace: dict[str, Any] | None) -> Grade:
    """Pass when each number and capitalised name in the answer is in the question or in what a tool returned.

    A rounded number counts, and so does the result of a correct equation. A calculator's result counts
    only if its operands do. Hangul has no capitals, so in Korean only numbers and Latin names are checked.

    grounded(trace.answer, question=trace.question, trace=trace.to_dict())
    """
    if not trace or "steps" not in trace:
        return None, "There is no trace to check the answer against."
    steps, answer = [step for step in trace["steps"] if not step.get("failed")], extract_answer(output)
    source = normalize_text("\n".join([question, *(str(step.get("observation") or "") for step in steps)]))
    numbers = _collect_supported_numbers(question, steps, answer)
    if not re.search(r"\b1\b", answer):
        numbers.add(Decimal(1))  # The word "one" is usually a determiner or a pronoun.
    words = {word.casefold().removesuffix("s") for word in WORD.findall(unicodedata.normalize("NFKC", source))}
    unsupported = [str(number) for number in find_numbers(answer) if not _is_supported(number, numbers)]
    names = [word for word in WORD.findall(normalize_numbers(answer)) if word[0].isupper()]
    names = [name for name in names if not FUNCTION_WORDS.fullmatch(name)]
    unsupported += [name for name in names if name.casefold().removesuffix("s") not in words]
    if unsupported := list(dict.fromkeys(unsupported)):
        return 0.0, f"Nothing in the question or the tools' results supports {quote_texts(*unsupported[:5])}."
    return 1.0, "Every number and name comes from the question or a tool."


def looks_sound(output: str, reference: Reference = None, *, question: str, trace: dict[str, Any] | None) -> Grade:
    """`answered`, and when there is a trace, `grounded` too: `grade_requests(log.read())`."""
    grades = [answered(output, question=question), grounded(output, question=question, trace=trace)]
    if failures := [reason for score, reason in grades if score == 0]:
        return 0.0, " ".join(failures)
    return 1.0, " ".join(reason for _, reason in grades)


def user_feedback(output: str, reference: Reference = None, *, case: Case) -> Grade:
    """The user's verdict: `grade_requests([r for r in requests if r.feedback is not None], user_feedback)`."""
    feedback = case.columns.get("feedback")
    if (text := str(feedback).strip().lower()) in ("none", "nan", ""):
        return None, "The user gave no feedback."
    if not re.fullmatch(r"0|0?\.\d+|1(\.0*)?", score := FEEDBACK_SCORES.get(text, text)):
        raise ValueError(f"feedback must be true, false, up, down or from 0 to 1, not {feedback!r}. Convert it first.")
    return float(score), f"The user's feedback was {feedback}."


def _collect_supported_numbers(question: str, steps: list[dict[str, Any]], answer: str) -> set[Decimal | str]:
    """The numbers in the question and the observations, and those that were calculated from them."""
    numbers: set[Decimal | str] = set()

    def add_source(text: str) -> None:
        for number in find_numbers(text):  # A time or a date also supports its parts.
            numbers.update([number, *map(Decimal, re.findall(r"\d+", number) if isinstance(number, str) else [])])

    def has_supported_operands(expression: str) -> bool:
        operands = [each for each in find_numbers(re.sub(r"[-/^:*]", " ; ", expression)) if isinstance(each, Decimal)]
        return all(each in CONSTANTS or numbers & {each, -each, each * 100} for each in operands)

    def add_equation_results(text: str) -> None:
        for left, symbol, right, result in EQUATION.findall(normalize_numbers(text)):
            a, b, c = Decimal(left), Decimal(right), Decimal(result)
            if b and has_supported_operands(f"{a} ; {b}") and _is_supported(c, {OPERATORS[symbol](a, b)}):
                numbers.add(c)

    add_source(question)
    for step in steps:
        add_equation_results(str(step.get("reply") or ""))
        # A calculator accepts any operand, so its result would otherwise support an invented number.
        if step.get("tool") != "Calculator" or has_supported_operands(str(step.get("arguments"))):
            add_source(str(step.get("observation") or ""))
    add_equation_results(answer)
    return numbers


def _is_supported(number: Decimal | str, sources: set[Decimal | str]) -> bool:
    """Whether `number` is one of `sources`, or one of them rounded to the decimal places of `number`."""
    if number in sources or isinstance(number, str):
        return number in sources
    margin = Decimal("0.5").scaleb(int(number.as_tuple().exponent))
    return any(abs(number - source) <= margin for source in sources if isinstance(source, Decimal))
