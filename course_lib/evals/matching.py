"""The rule behind `short_answer`: find the whole reference in the output, then check the words around it."""

import re
from enum import Enum

from course_lib.evals.canonical import WORD_END, canonicalize, find_quantities
from course_lib.evals.doubts import MARK, find_doubt
from course_lib.evals.grading import Reference, extract_answer, quote_texts, references

TOKEN_END = re.compile(f"(?<= )|{WORD_END}")


class Outcome(Enum):
    """MATCH: the output states the reference. CONFLICT: it has another number, sign or unit. UNDECIDED: neither.

    `short_answer` fails the last two alike. Only an undecided output is worth a second opinion from a judge.
    """

    MATCH = "match"
    CONFLICT = "conflict"
    UNDECIDED = "undecided"


def match_answer(output: str, reference: Reference) -> tuple[Outcome, str]:
    """The outcome and its reason. A match needs one reference, and a conflict needs every reference.

    >>> [match_answer(output, "$14")[0].value for output in ["14 dollars", "€14", "14", "It is not $14."]]
    ['match', 'conflict', 'undecided', 'undecided']
    """
    accepted, answer = references(reference), extract_answer(output)
    if answer in accepted:
        return Outcome.MATCH, f"The output states {quote_texts(answer)}."
    tokens = context = re.split("(?:answer :|final answer is) (?=.)", canonicalize(answer))[-1]
    found = []
    for text in sorted(accepted, key=len, reverse=True):
        if (marked := _mark_reference(text, context)) != context:
            found.append(text)
            context = marked
    if found:
        context = re.sub(f"{MARK} (?:(?:, |and |or )+{MARK} )+", f"{MARK} ", context)  # several references count as one
        if doubt := find_doubt(context, canonicalize(found[0])):
            return Outcome.UNDECIDED, f"The output mentions {quote_texts(found[0])}, but {doubt}."
        return Outcome.MATCH, f"The output states {quote_texts(found[0])}."
    if all(_has_conflict(tokens, canonicalize(text)) for text in accepted):
        return Outcome.CONFLICT, f"The output has a different number, sign or unit from {quote_texts(*accepted)}."
    words = set(re.findall(r"\w{4,}|\d+|[가-힣]+", tokens))
    if partial := [text for text in accepted if words.intersection(canonicalize(text).split())]:
        return Outcome.UNDECIDED, f"The output states only part of {quote_texts(partial[0])}."
    return Outcome.UNDECIDED, f"The output does not state {quote_texts(*accepted)}."


def _mark_reference(reference: str, tokens: str) -> str:
    """Replace each occurrence with MARK: `_mark_reference("Busan", "it is busan . ")` is `"it is ■ . "`."""
    pattern = _build_pattern(reference)
    return re.sub(pattern, lambda match: f"{MARK} " if TOKEN_END.match(tokens, match.end()) else match[0], tokens)


def _build_pattern(reference: str) -> str:
    """A pattern for the tokens of `reference` in order, with optional punctuation, plurals and Korean spacing."""
    if names := re.fullmatch(r"((\w).+) \(((?i:\2)[A-Z]+)\)", reference):  # "Harbour Trust (HT)" is two references.
        return f"{_build_pattern(names[1])}|{_build_pattern(names[3])}"
    parts, tokens = [], re.sub("(?<=[가-힣])[입합]니다 $", "", canonicalize(reference.rstrip(".!")))
    for token in tokens.split():
        if token in ",.-—":
            parts.append("(?:[-,.] |— )?")
        elif re.match("[가-힣]", token):
            parts.append(f"{' ?'.join(token)} ?")
        elif re.fullmatch("(?!http)[a-z]{3,}", token):
            parts.append(f"{token.removesuffix('s')}s? (?:- )??")
        else:
            parts.append("(?:to|-|—) " if token == "to" else f"{re.escape(token)} (?:- )??")
    if re.match(r"(?:[IiOo]n|[Aa]t) (?:the \w|an? \w|[A-Z\d])", reference):  # The output "1757" states "in 1757".
        parts[0] = f"(?:^|{parts[0]})"
    return rf"(?<!\S){''.join(parts)}" if re.search(r"\w", tokens) else "(?!)"


def _has_conflict(tokens: str, expected: str) -> bool:
    """Whether a quantity of `expected` is missing from `tokens`, which has another number or unit instead."""
    stated, required = set(find_quantities(tokens)), set(find_quantities(expected))
    equal = [(a, b) for a in stated for b in required if a[0] == b[0] and (a[1] == b[1] or "" in (a[1], b[1]))]
    return bool(stated - {a for a, _ in equal} and required - {b for _, b in equal})
