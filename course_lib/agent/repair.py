"""Normalize the syntax variants that models write. Missing content is never supplied: that raises `ValueError`."""

import json
import math
import re
from collections.abc import Collection
from typing import Any

from course_lib.agent.tools import Tool

MAX_DEPTH = 50
NO_CALL_OR_ANSWER = "Your reply has no whole call and no answer"
KEY_ALIASES = dict.fromkeys(["name", "tool", "tool_name", "function"], "action")
KEY_ALIASES |= dict.fromkeys(["arguments", "parameters", "args", "input", "tool_input"], "action_input")
TOKEN_REPLACEMENTS = {"True": "true", "False": "false", "None": "null"}

SIMPLE_CALL = re.compile(  # a well-formed call with one string argument and no escapes, which needs no repair
    r"""(?:Thought:[\w\ ,.?'*+=/-]*+\n)? Action: \s*+ (?:```(?:json)?\s*+)?
        \{ \s*+ "action":\ "(?P<name>\w++)", \s*+ "action_input":
        \ \{ \s*+ "(?P<parameter>\w++)":\ "(?P<value>[^"\\]*+)" \s*+ \} \s*+ \} [\s`]*+""",
    re.X,
)
LABEL = re.compile(
    r"""(?:^|(?<=[.!?。>])) [-•>\#\ \t]{0,8}+ (?:\*\ )? (?P<bold>[*_]{0,3}+)  # at the start of a line or a sentence
        (?:action(?:\ \d+)? | (?P<answer>final[\ _]?answer)) (?:(?P=bold)\ ?[:：] | [:：](?P=bold)?)
        (?(answer) | (?![\ *]*+(?:none|n/a)\b))  # "Action: None" is not a call
      | <tool_call> | \[TOOL_CALLS\] | <\|python_tag\|>""",
    re.I | re.M | re.X,
)
NEXT_LABEL = re.compile(r"\n[^\w\n]*+(?:observation|result|thought|action|final answer)[ \d*]*+:| Observation:", re.I)
INPUT_LABEL = re.compile(r"([^{]{1,80}?)(?:\n\d\.)?[ *_]{0,4}action[ _\\]?input[*_]*:(?:[*_]+(?=\s))?", re.I)
OBJECT_START = re.compile(r"""(?:\[\s*+)?\{\s*+\{?\s*+(?:["'“‘/#]|\w++\s*+:|\Z)""")
CALL_KEY = re.compile(
    r"""action\\?_input | arguments\W?:\s*["'{] | "action":\ ?"Final
      | "name":\ ?"[\w.]+", (?:\ "description":\ "[^"]*",)? \s*"(?:parameters|input|args)":""",
    re.X,
)
THINK_BLOCKS = re.compile(r"(?:\s*<think(?:ing)?>.*?</think(?:ing)?>)++", re.I | re.S)
CONTROL_TOKEN = re.compile(
    r"""<[|｜]\w | \w[|｜]> | \[/?(?:TOOL_\w+|THINK)\]
      | (?i: [<◁]/?(?:\w+[:_])? (?:think|thought|reasoning|invoke|(?:tool|function)(?:s?\b|_|call)) )""",
    re.X,
)
CALL_SYNTAX = re.compile(  # \x00 replaces a tool name, and \x01 a parameter name that is used as a key
    r"""\x00\( (?!s\)|[\w\ ]*+\)\w) | \[\w+\((?:\w+=|\x01)  # name(...), but not inside a word, as in "name(s)"
      | \x00 (?: [\[<] | ["']?> ) | (?:[=@]["']?|functions\.) \x00  # name[...], <name>, to=name
      | \x00 (?: [\s"'`:,]*+(?:json\s*+)?\{ | [\s\S]{0,30}\x01 )  # name, then an object or an argument
      | (?:^\W{0,8}|["'{]) (?:action|name|tool|function|call)[\w\ ]{0,6} ["']?:\W{0,3} \x00  # "tool": "name"
      | ^[^\w\n]*+ observation\**:  # only a tool writes an observation""",
    re.I | re.M | re.X,
)
INCOMPLETE = re.compile(
    r"""^[^\w\n]*+ (?:thought|action) (?:[ *]*:|[\ _]input)  # a label with no call or answer after it
      | \A(?:```json|[\s`\[{}\u200b])*+\Z | ```json\s*+\[?\Z  # only the delimiters of a call""",
    re.I | re.M | re.X,
)
JSON_TOKEN = re.compile(
    r"""(?P<ignored> (?<!["'])(?://(?!\ *[\d(])|\#)[^\n]* | /\*.*?(?:\*/|\Z) | ,(?=\s*[]}]) )  # comment or last comma
      | (?P<string> "(?:[^"\\]++|\\.)*+" | '(?:[^'\\]++|\\.)*+' | “[^“”]*+” | ‘[^‘’]*+’ )
      | (?P<key> \w++(?=\s*:) ) | \w+ | \{\{ | \}\} | ["'].*""",
    re.S | re.X,
)
# Valid JSON escapes that are probably LaTeX (\frac, \times), part of a Windows path, or half of a surrogate pair.
AMBIGUOUS_ESCAPE = re.compile(
    r"""\\(?<!\\\\) (?: [bfr](?=[a-z]) | t(?=(?:imes|heta|ext|extbf|an|au|o)\b) | n(?=eq\b|abla)
      | (?<=\b[C-F]:\\)[nt](?=[a-z]) | ud[89ab]..(?!\\u) )""",
    re.X,
)


def remove_thinking(text: str) -> str:
    """Remove leading think blocks. Some servers put `<think>` in the prompt, so the reply has only the closing tag."""
    text = text.lstrip("\ufeff").strip()
    if "<" not in text:
        return text
    if blocks := THINK_BLOCKS.match(text):
        return text[blocks.end() :].lstrip()
    before, tag, after = text.partition("</think>")
    is_in_string = re.sub(r"\\.", "", before).count('"') % 2 or before.count("{") > before.count("}")
    is_mention = is_in_string or "<think>" in before or before.endswith((" ", "`", "'"))
    return after.lstrip() if tag and not is_mention else text


def contains_json_call(text: str) -> bool:
    """Return whether `text` has a JSON object and a key that only a call has."""
    return "{" in text and bool(OBJECT_START.search(text) and CALL_KEY.search(text))


def contains_call_syntax(text: str, tools: Collection[Tool]) -> bool:
    """Return whether `text` has a control token, an unclosed object, an observation or a tool name in call position."""
    for tool in tools:
        text = re.sub(rf"(?ai)(?<!\w){re.escape(tool.name)}(?!\w)", "\x00", text)
    for parameter in {re.escape(key) for tool in tools for key in tool.parameters["properties"]}:
        text = re.sub(rf"""(?m)["']{parameter}["']:|\b{parameter} ?=|^ *{parameter}:""", "\x01", text)
    is_unclosed = text.count("{") > text.count("}") and OBJECT_START.search(text)
    return bool(is_unclosed or CONTROL_TOKEN.search(text) or CALL_SYNTAX.search(text))


def read_request(text: str, preamble: str, label: re.Match[str] | None) -> dict[str, Any]:
    """Decode the call in `preamble`, which is the text before `label`, or else the call after `label`."""
    start = label.end() if label and not contains_json_call(preamble) else 0
    opening = OBJECT_START.search(text, start)
    if start and (lines := INPUT_LABEL.match(text, start)):
        argument, remainder = read_action_input(text[lines.end() :])
        value = {"action": lines[1].strip("*_`\"'[],.-# \t\r\n"), "action_input": argument}
    elif opening and not (start and NEXT_LABEL.search(text, start, opening.start())):
        preamble = preamble[: opening.start()]
        if label and not start and preamble.rpartition("\n")[2].strip():  # inside a sentence, it may be a quotation
            raise ValueError("Write one call or one answer")
        value, remainder = decode_json(text[opening.start() :])
    else:
        raise ValueError(NO_CALL_OR_ANSWER)
    if CONTROL_TOKEN.search(preamble) or "</think" in remainder:
        raise ValueError("Write the call after your thinking, with no tags")
    value = value[0] if isinstance(value, list) else value  # of several calls, the first counts
    value = value["function"] if isinstance(value.get("function"), dict) else value  # OpenAI's wrapper
    request = {KEY_ALIASES.get(key, key): field for key, field in value.items()}
    if len(request) < len(value) or not isinstance(request.get("action"), str):
        raise ValueError("Your call must have one action and one action_input")
    return request


def read_action_input(text: str) -> tuple[Any, str]:
    """Read the object or the single line that follows `Action Input:`. Return it and the remaining text."""
    if (source := re.sub(r"^\s*`*(?:json)?\s*", "", text)).startswith("{"):
        return decode_json(source)
    end = label.start() if (label := NEXT_LABEL.search(text)) else len(text)
    line = text[:end].strip().removesuffix("\n```")
    if re.match(r"""["'“]|\[[\s"'\d{]""", line) and not (decoded := decode_json(line))[1]:
        return decoded[0], text[end:]
    if line.count("(") > line.count(")") or re.search(r"\n|^`|\*\*$|[\d)] ?[-+*/]$|</think", line):
        raise ValueError("Your Action Input is incomplete or ambiguous")
    return line, text[end:]


def is_bare_value(value: Any, parameter: str) -> bool:
    """Return whether `value` is a scalar that is neither blank nor written as `parameter=value`."""
    return isinstance(value, str | int | float) and not re.match(rf"\s*\Z|{re.escape(parameter)} ?[=:]", str(value))


def decode_json(source: str) -> tuple[Any, str]:
    """Decode the value at the start of `source`, repairing it only if necessary. Return it and the remaining text."""
    try:
        try:
            value, end = DECODER.raw_decode(source)
        except json.JSONDecodeError:
            has_doubled_braces = source.startswith("{{")
            source = JSON_TOKEN.sub(lambda token: repair_token(token, has_doubled_braces), source)
            value, end = DECODER.raw_decode(source)
        if AMBIGUOUS_ESCAPE.search(source, 0, end) or source.startswith('"', end):
            raise ValueError("Escape each backslash and quotation mark in your JSON strings")
        validate_value(value)
    except json.JSONDecodeError as error:
        is_cut_off = error.pos == len(source) or error.msg.startswith("Unterminated")
        raise ValueError(f"Your JSON cannot be read: {'it is cut off' if is_cut_off else error.msg}") from None
    except RecursionError:
        raise ValueError("Your JSON cannot be read: it is nested too deeply") from None
    return value, source[end:]


def repair_token(token: re.Match[str], has_doubled_braces: bool) -> str:
    """Convert one token of a Python or JavaScript literal into JSON."""
    if token["string"]:
        body = token[0][1:-1].replace("action\\_input", "action_input")
        if not re.search(r"""\\["'\\/bfnrtux_*]""", body):  # no valid escape, so the backslash of \sqrt is literal
            return json.dumps(body, ensure_ascii=False)
        return '"' + re.sub(r'\\.|"', lambda match: {"\\'": "'", '"': '\\"'}.get(match[0], match[0]), body) + '"'
    if token[0] in ("{{", "}}") and has_doubled_braces:
        return token[0][0]
    return " " if token["ignored"] else f'"{token[0]}"' if token["key"] else TOKEN_REPLACEMENTS.get(token[0], token[0])


def validate_value(value: Any, depth: int = 0) -> None:
    """Raise `ValueError` if `value` has a non-finite number or is nested deeper than `MAX_DEPTH`."""
    if depth > MAX_DEPTH or (isinstance(value, float) and not math.isfinite(value)):
        raise ValueError(f"Your JSON has a non-finite number or over {MAX_DEPTH} levels")
    for child in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        validate_value(child, depth + 1)


def build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build a dict from `pairs`. A duplicate key raises `ValueError`, where `json` would keep the last value."""
    if len(result := dict(pairs)) < len(pairs):
        raise ValueError("Your JSON has a duplicate key")
    return result


def encode_json(value: Any) -> str:
    r"""Encode `value` on one line. An ambiguous escape is written as \uXXXX, so that `decode_json` accepts it."""
    source = json.dumps(value, ensure_ascii=False)
    return AMBIGUOUS_ESCAPE.sub(lambda escape: f"\\u{ord(escape[0].encode().decode('unicode_escape')):04x}", source)


DECODER = json.JSONDecoder(object_pairs_hook=build_object, strict=False)
