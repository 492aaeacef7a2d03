"""Reasons to doubt an output that contains the reference. Each test reads the tokens on either side of it.

The word lists err towards doubt: a right answer that is left undecided costs less than a wrong one that passes.
"""

import re
from itertools import pairwise, takewhile

from course_lib.evals.canonical import UNITS, find_quantities

MARK = "■"  # replaces the reference in the output's tokens
CLAUSE_ENDS = {*",;:()", "but", "because", "so", "until", "although", "though", "however"}
SUBORDINATORS = {"if", "unless", "who", "which", "that"}
VERBS = {"is", "are", "was", "were", "do", "does", "did", "has", "have", "can", "could", "will", "must", "would"}
CLAUSE_STARTS = VERBS | {"i", "you", "it", "we", "they"}
NEGATIONS = {"not", "no", "never", "neither", "nor", "none", "nothing", "nobody", "without", "except", "unable"}
NEGATIONS |= {"unlikely", "hardly", "false", "wrong", "incorrect", "unavailable", "doubt", "avoid", "lacks", "instead"}
KOREAN_NEGATION = re.compile("아[니닙닌님녜]|않|없(?!이)|못|말고|불가|제외|여부|^안($|[돼되됩])")
NEGATING_PHRASE = re.compile(
    r"\b((any|every)\w* (\w+ )?but|(free|out) of(?= ■)|far from|(used|yet) to be|not ,( \w+){1,2} ,)"
)
ASSERTING_PHRASE = re.compile(
    r"\b(not|no) (\w+ ){0,2}(exceed|(more|longer|later) than|only|forget) |넘\w* (수 없|않)\w*"
)
ALTERNATIVES = {"or", "또는", "혹은", "아니면", "나", "이나", "중"}
PREFIXES = {*"-/안못불비미무", "un", "than", "past", "before", "partly", "partially"}
SUFFIXES = {*"-+/^?\\", "free", "minus"}
AMOUNT_PREFIXES = {*"<>±√^", "sqrt", "over", "under", "above", "below", "least", "between", "half"}
AMOUNT_SUFFIX = re.compile(r"(half|thirds?|quarters?|cad|aud|반(입니다|이.*)?|(초과|미만|이상|넘).*)$")
CONNECTORS = {*"-+*×x/÷^,;", "to", "and", "times", "plus", "minus"}
QUANTITY = re.compile(r"-?\d|quarter\b|(mon|tues|wednes|thurs|fri|satur|sun)day")  # what can be one end of a range
REFUSAL = re.compile(
    r"\b(can|could) not (?!be )|\bnot (know|say|mention|specif|provid)|no inform|un(known|able)"
    r"|모[르릅]|[수가] 없|지 못"
)
SUPERSEDED = re.compile(
    r"\b(formerly|previously) ■[^■]*$|\b(was|were|old|예전\w*|이전\w*) (\w+ )?(of )?■[^■]*"
    r"\b(now|currently|today|replaced|지금|현재)[^■]*$"
)
COURTESY = re.compile("sorry|apolog|unfortunately|afraid|please|thank|help|according|based on|search|죄송|문의|감사")


def find_doubt(text: str, expected: str) -> str | None:
    """Why canonical `text`, with MARK in place of the canonical reference `expected`, may not assert it.

    find_doubt("it is not ■ . ", "busan ")  # "may deny it"
    """
    if REFUSAL.search(expected):
        return "also says something that may be an answer" if has_statement_beside_refusal(text) else None
    if expected in ("yes ", "no ") and re.search(
        r"\byes |\bno [,.]|\w ■ \w|■ (idea|one|problem|doubt|worr|inform)", text
    ):
        return "not as the answer"
    is_absent = not QUANTITY.match(expected) and re.search(r"\b(0|will be( \w+)?) ■", text)  # "0 in stock"
    if is_absent or SUPERSEDED.search(text):
        return "not as a present fact"
    if re.search(r"■ [.,—] ((no|wait|actually|sorry|correction) [,:]|but (now )?it is (?!not ))", text):
        return "then corrects itself"
    text = NEGATING_PHRASE.sub("not", ASSERTING_PHRASE.sub("", text))
    for sentence in re.split(r"(?<= [.!?—] )", text):
        tokens = sentence.split()
        for index in (index for index, token in enumerate(tokens) if token == MARK):
            before, after = tokens[max(index - 30, 0) : index][::-1], tokens[index + 1 : index + 30]  # nearest first
            if is_denied_before(before) or is_denied_after(after):
                return "may deny it"
            if is_one_option(before, after) or (" and " in expected and (before[:1] == [","] or after[:1] == ["and"])):
                return "gives it as one of several options"
            if is_modified(before, after) or (QUANTITY.match(expected) and is_other_amount(before, after)):
                return "changes or qualifies it"
    return None


def is_denied_before(before: list[str]) -> bool:
    """Whether a negation precedes the reference in its own clause, which in "if I am not wrong it is ■" it does not."""
    clause = list(takewhile(lambda token: token not in CLAUSE_ENDS, before))
    for index in (index for index, token in enumerate(clause) if token in NEGATIONS):
        between, earlier = clause[:index][::-1], clause[index:]
        is_subordinate = SUBORDINATORS.intersection(earlier) or re.match(r"\w+ed (is|are) ", " ".join(between))
        if not ((is_subordinate or "and" in between) and CLAUSE_STARTS.intersection(between)):
            return True
    return False


def is_denied_after(after: list[str]) -> bool:
    """Whether the verb that follows the reference is negated, as in "■ is not" or "■ 이 아닙니다"."""
    clause = list(takewhile(lambda token: token not in {",", "and", "이고", "하며", "이며", *SUBORDINATORS}, after))
    has_negated_verb = any(first in {*VERBS, ":"} and second in NEGATIONS for first, second in pairwise(clause[:3]))
    return has_negated_verb or any(map(KOREAN_NEGATION.search, clause[:5]))


def is_one_option(before: list[str], after: list[str]) -> bool:
    """Whether an alternative is offered, as in "■ or Daegu", or the reference is in a list of four or more."""
    nearby = [*before[:4], *after[: 6 if after[:1] == [","] else 2]]
    has_alternative = ALTERNATIVES.intersection(nearby) and after[:2] != ["or", "so"]
    items = [
        token for side in (before, after) for token in takewhile(lambda each: each not in CLAUSE_STARTS, side[:12])
    ]
    separator_count = sum(token in (",", ";", "and", "maybe", "perhaps") for token in items)
    return bool(has_alternative) or separator_count >= 3


def is_modified(before: list[str], after: list[str]) -> bool:
    """Whether an adjacent token changes the meaning, as in "non-■", "■ free" or "more than ■"."""
    return bool(PREFIXES.intersection(before[:1]) or SUFFIXES.intersection(after[:1]))


def is_other_amount(before: list[str], after: list[str]) -> bool:
    """Whether a quantity is a bound, or is joined to another quantity, as in "over ■", "■ to 20" or "■ + 2"."""
    for tokens in before, after:
        first, second, *_ = [*(token for token in tokens[:3] if token not in UNITS), "", ""]
        if QUANTITY.match(second if first in CONNECTORS else first):
            return True
    return bool(AMOUNT_PREFIXES.intersection(before[:1]) or any(map(AMOUNT_SUFFIX.match, after[:2])))


def has_statement_beside_refusal(text: str) -> bool:
    """Whether a clause is neither a refusal nor a courtesy, as in "I could not find it, but it costs 150"."""
    clauses = re.split(r"(?<!\S)(?:[,.;:!?(—]|and|but|so|though|although|however|except|other than) |(?<=지만) ", text)
    others = [clause for clause in clauses if MARK not in clause and re.search(r"\w", clause)]
    has_amount = any(unit for _, unit in find_quantities(text))
    return has_amount or any(
        re.search(r"\d| is ", each) or not (REFUSAL.search(each) or COURTESY.search(each)) for each in others
    )
