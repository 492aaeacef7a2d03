"""Compare reply parsers: how often each is right, refuses or misreads, and how long it takes.

    python -m benchmarks.parsers

The peers read only JSON, so each gets the same lenient adapter: it accepts other key names, lists and input given
as a string, and it takes a reply in which the peer finds no call as the answer, unless the reply was plainly a call.
"""

import json
import logging
import re
import statistics
import time
import timeit
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import json_repair
from langchain_classic.agents.output_parsers import JSONAgentOutputParser
from smolagents.utils import parse_json_blob

from course_lib.agent.calculator import calculator
from course_lib.agent.parsing import FinalAnswer, ReplyError, ToolCall, parse_reply
from course_lib.agent.tools import tool

ROOT = Path(__file__).parent.parent
ParsedReply = ToolCall | FinalAnswer


@tool(name="SearchWeb")
def search_web(query: str) -> None:
    """Only the schema is used."""


@tool(name="WriteNote")
def write_note(title: str, body: str) -> None:
    """Only the schema is used."""


TOOLS = [search_web, calculator, write_note]
PARAMETERS = {each.name: list(each.parameters["properties"]) for each in TOOLS}
LANGCHAIN = JSONAgentOutputParser()


def parse_with_langchain(text: str) -> dict[str, Any]:
    if "```" not in text and (json_part := re.search(r"(?s)\[?\{.*\}\]?", text)):
        text = json_part[0]  # it expects a code fence or nothing but JSON
    step: Any = LANGCHAIN.parse(text)
    if hasattr(step, "tool"):
        return {"action": step.tool, "action_input": step.tool_input}
    return {"action": "Final Answer", "action_input": step.return_values["output"]}


PEERS: dict[str, Callable[[str], Any]] = {
    "LangChain classic": parse_with_langchain,
    "smolagents": parse_json_blob,
    "json_repair": json_repair.loads,
}


def parse_with_peer(peer: Callable[[str], Any], text: str) -> ParsedReply:
    """Convert the JSON that `peer` extracts from `text` into a call or an answer."""
    decoded = None
    with suppress(Exception):  # each peer raises its own exception types
        decoded = peer(text)
    for value in decoded if isinstance(decoded, list | tuple) else [decoded]:
        if not isinstance(value, dict):
            continue
        name = str(value.get("action", value.get("name")))
        action_input = value.get("action_input", value.get("arguments", value.get("parameters")))
        if name == "Final Answer":
            return FinalAnswer(str(action_input))
        if name in PARAMETERS:
            if isinstance(action_input, str):
                with suppress(ValueError):
                    action_input = (
                        json.loads(action_input)
                        if action_input.startswith("{")
                        else {PARAMETERS[name][0]: action_input}
                    )
            if isinstance(action_input, dict) and set(action_input) == set(PARAMETERS[name]):
                return ToolCall(name, action_input)
    preamble, _, answer = text.partition("Final Answer:")
    if not (answer or preamble).strip() or re.search(r"(?m)^\**Action:(?! None)|action_input|arguments", preamble):
        raise ReplyError
    return FinalAnswer(answer or preamble)


def classify_result(parse: Callable[[str], ParsedReply], row: dict[str, Any]) -> str:
    expected = row["expect"]
    try:
        result = parse(row["text"])
    except ReplyError:
        return "right" if expected["type"] == "error" else "refused"
    if isinstance(result, FinalAnswer):
        return "right" if expected["type"] == "final" and expected["contains"] in result.text else "wrong"
    return "right" if result == ToolCall(expected.get("name"), expected.get("arguments")) else "wrong"


def measure_microseconds(parse: Callable[[str], ParsedReply], text: str) -> float:
    """Return the minimum CPU time of `parse(text)` over five repeats."""
    run_count = 3 if len(text) > 10_000 else 200
    return (
        min(timeit.repeat(lambda: parse(text), timer=time.process_time, number=run_count, repeat=5)) / run_count * 1e6
    )


def main() -> None:
    logging.disable(logging.WARNING)
    files = [ROOT / "course_lib/data/replies.jsonl", *sorted(ROOT.glob("tests/cases/replies_*.jsonl"))]
    rows_by_file = {
        file.name: [json.loads(line) for line in file.read_text(encoding="utf-8").splitlines()] for file in files
    }
    parsers: dict[str, Callable[[str], ParsedReply]] = {"course_lib": lambda text: parse_reply(text, TOOLS)}
    parsers |= {name: partial(parse_with_peer, peer) for name, peer in PEERS.items()}
    # Time only calls that every parser reads correctly, so that an early refusal is not counted as speed.
    calls = [row for row in rows_by_file["replies.jsonl"] if row["expect"]["type"] == "call"]
    short_replies = [
        row["text"] for row in calls if all(classify_result(parse, row) == "right" for parse in parsers.values())
    ]
    note = {"action": "WriteNote", "action_input": {"title": "Long", "body": "A line of the note.\n" * 5000}}
    long_reply = f"Action:\n```json\n{json.dumps(note)}\n```"

    print(f"Replies: right / refused / silently wrong. Small: median of {len(short_replies)} calls that all read.\n")
    columns = [f"{name} ({len(rows)})" for name, rows in rows_by_file.items()]
    print("| Parser |", " | ".join(columns), "| Small, microseconds | 100 kB, microseconds |")
    print("|---" * (len(columns) + 3) + "|")
    for name, parse in parsers.items():
        counts = [Counter(classify_result(parse, row) for row in rows) for rows in rows_by_file.values()]
        scores = " | ".join(f"{count['right']} / {count['refused']} / {count['wrong']}" for count in counts)
        median_time = statistics.median(measure_microseconds(parse, text) for text in short_replies)
        print(f"| {name} | {scores} | {median_time:.1f} | {measure_microseconds(parse, long_reply):,.0f} |")


if __name__ == "__main__":
    main()
