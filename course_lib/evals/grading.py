"""The types that every grader takes and returns, and the text functions that the graders share."""

import re
import unicodedata
from collections.abc import Sequence

Reference = str | Sequence[str] | None
Grade = tuple[float | None, str]  # A score from 0 to 1, or None for ungraded, and the reason for it.

TAG = "(?:[a-z]+:)?(?:think|thinking|thought|reasoning|scratchpad)"
THINKING_START = (
    rf"(?<!`)<{TAG}>|\[THINK\]|◁think▷|<\|(?:begin_of_thought|START_THINKING)\|>|<unused94>"
    r"|<\|channel\|?> ?(?:analysis|commentary|thought)"
    r"|\Aanalysis(?=(?-i:[A-Z][a-z]* [a-z]))"  # The last is gpt-oss with its control tokens removed.
)
THINKING_END = (
    rf"(?<!`)</{TAG}>|\[/THINK\]|◁/think▷|<\|(?:end_of_thought|END_THINKING)\|>|<channel\|>|<unused95>"
    r"|assistantfinal|<\|channel\|>final[^\n]{0,40}?<\|message\|>"
)
CONTROL_TOKEN = r"<\|start\|>assistant|<\|\w+\|>|<turn\|>"


def normalize_text(output: str | None) -> str:
    """`output` in Unicode form NFC, without surrounding whitespace: `normalize_text(None)` is `""`."""
    return unicodedata.normalize("NFC", "" if output is None else output).strip()


def remove_thinking(text: str) -> str:
    """Remove a model's thinking. A block with no end runs to the end of `text`, and one with no start from its start.

    >>> remove_thinking("<think>Busan?</think>Daegu"), remove_thinking("<|channel|>analysis<|message|>Busan")
    ('Daegu', '')
    """
    if not re.search(f"(?i){THINKING_START}|{THINKING_END}", text):
        return text
    text = re.sub(rf"(?is)(?:{THINKING_START}).*?(?:{THINKING_END}|\Z)", " ", text)
    return re.sub(CONTROL_TOKEN, "", re.split(f"(?i){THINKING_END}", text)[-1]).strip()


def extract_answer(output: str | None) -> str:
    """The text that a grader reads: `extract_answer("<think>5?</think> 4")` is `"4"`."""
    return remove_thinking(normalize_text(output))


def references(reference: Reference) -> list[str]:
    """The accepted answers as a list: `references("Seoul")` is `["Seoul"]`. Raises ValueError if there is none."""
    values = reference if isinstance(reference, list | tuple | set) else [reference]
    texts = [normalize_text(str(value)) for value in values if value is not None and value == value]  # not nan
    if not any(texts):
        raise ValueError("This grader needs a reference. Give the case one, or use regex, validator or human.")
    return [text for text in texts if text]


def quote_texts(*texts: str) -> str:
    """Quote and truncate texts for a reason: `quote_texts("a", "b")` is `'a' or 'b'`."""
    return " or ".join(repr(text if len(text) <= 80 else text[:77] + "...") for text in texts)
