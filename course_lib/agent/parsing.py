"""Parse a model's reply into a tool call or a final answer. An ambiguous reply is an error, so the model retries."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from course_lib.agent import repair
from course_lib.agent.tools import Tool

FORMAT_HINT = 'Write Action: {"action": "<tool>", "action_input": {...}} or Final Answer: <your answer>'


class ReplyError(Exception):
    """The reply is neither a valid call nor an answer. The model reads the message, so it says what to write."""


class UnknownToolError(ReplyError):
    """The reply calls a tool that is not in `tools`. The message lists the available tools."""


@dataclass(frozen=True)
class ToolCall:
    """A request to run a tool, as in `ToolCall("Calculator", {"expr": "6 * 7"})`."""

    name: str
    arguments: dict[str, Any]

    def render(self) -> str:
        """Format the call as the protocol's one-line `Action: {...}`."""
        return "Action: " + repair.encode_json({"action": self.name, "action_input": self.arguments})


@dataclass(frozen=True)
class FinalAnswer:
    """The model's answer to the user, as in `FinalAnswer("It is 42.")`."""

    text: str


def parse_reply(text: str, tools: Iterable[Tool]) -> ToolCall | FinalAnswer:
    """Return the first call or answer in `text`, or raise `ReplyError`. The tool validates its own arguments.

    >>> parse_reply('Action: {"action": "Calculator", "action_input": "6 * 7"}', [calculator])
    ToolCall(name='Calculator', arguments={'expr': '6 * 7'})
    """
    registry = {tool.name: tool for tool in tools}
    if (call := repair.SIMPLE_CALL.fullmatch(text)) and call["name"] in registry:  # the fast path
        return ToolCall(call["name"], {call["parameter"]: call["value"]})
    try:
        text = repair.remove_thinking(text)
        label = repair.LABEL.search(text)  # the first "Action:" or "Final Answer:"
        preamble = text[: label.start()] if label else text
        if (label and not label["answer"]) or repair.contains_json_call(preamble):
            return build_call(repair.read_request(text, preamble, label), registry)
        if repair.contains_call_syntax(preamble, registry.values()) or (not label and repair.INCOMPLETE.search(text)):
            raise ValueError(repair.NO_CALL_OR_ANSWER)
        # In "**Final Answer: 42**", the label's closing asterisks come after the answer.
        return build_answer(text[label.end() :].replace("**", "", label[0].count("**") % 2) if label else text)
    except ValueError as error:
        raise ReplyError(f"{error}. {FORMAT_HINT}") from None


def build_call(request: dict[str, Any], registry: dict[str, Tool]) -> ToolCall | FinalAnswer:
    """Convert `{"action": ..., "action_input": ...}` into a call to a tool in `registry`, or into an answer."""
    name, value = request["action"], request.get("action_input")
    matches = [name] if name in registry else [key for key in registry if key.lower() == name.lower()]
    if len(matches) == 1:
        return ToolCall(matches[0], build_arguments(request, registry[matches[0]]))
    if name.lower() in ("final answer", "final_answer"):
        return build_answer(next(iter(value.values())) if isinstance(value, dict) and len(value) == 1 else value)
    advice = f"Use one of: {', '.join(registry)}. Or write" if registry else "Write"
    raise UnknownToolError(f"There is no such tool. {advice} Final Answer: <your answer>")


def build_arguments(request: dict[str, Any], tool: Tool) -> dict[str, Any]:
    """Read `action_input`: an object, an object inside a string, or the value of the tool's only parameter."""
    value, parameters = request.get("action_input"), tool.parameters["properties"]
    extra_keys = request.keys() - {"action", "action_input"}
    if isinstance(value, str) and value.lstrip('" \n').startswith("{"):
        decoded, remainder = repair.decode_json(value.strip())
        value = decoded if isinstance(decoded, dict) and not remainder else []
    if value in (None, "", "None"):
        if not extra_keys and not tool.parameters.get("required"):
            return {}
    elif not any(key in parameters for key in extra_keys):  # an argument outside `action_input` would be lost
        if isinstance(value, dict) and not ("description" in request and "properties" in value):  # not a schema
            return value
        if len(parameters) == 1 and repair.is_bare_value(value, next(iter(parameters))):
            return dict.fromkeys(parameters, value)
    raise ReplyError(f"Your input is not clear. Write {ToolCall(tool.name, dict.fromkeys(parameters, '...')).render()}")


def build_answer(value: Any) -> FinalAnswer:
    """Convert `value` into a non-empty answer. A value that is not a string is encoded as JSON."""
    text = value.strip() if isinstance(value, str) else repair.encode_json(value)
    if value in (None, {}) or not text.strip("`\u200b \r\n"):
        raise ReplyError("Your answer is empty. Write Final Answer: <your answer>")
    return FinalAnswer(text)
