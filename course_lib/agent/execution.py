"""Execute the model's tool calls without repeating a side effect, and turn each result or error into an observation."""

import json
from asyncio import CancelledError
from collections.abc import Sequence
from copy import deepcopy
from typing import Any

from course_lib.adapters.plain_values import ConversionError, convert_to_plain_value
from course_lib.adapters.text_files import remove_control_characters
from course_lib.agent.parsing import ToolCall
from course_lib.agent.tools import ApprovalError, Tool, ToolError
from course_lib.agent.trace import CallRecord
from course_lib.model.redaction import redact_error, redact_secrets

MAX_RESULT_LENGTH = 8000  # characters; a longer result would fill a small model's context window
SAME_RESULT = "The same call would give the same result. Write the Final Answer to the question."
ALREADY_EXECUTED = (
    "{name} was already executed with these arguments, so it was not executed again. "
    "Its earlier observation may be out of date. Continue without repeating this call."
)


class ToolExecutor:
    """Executes the calls of one `Agent.run`, and remembers them so that no side effect is repeated.

    ToolExecutor([calculator]).execute_call(ToolCall("Calculator", {"expr": "6 * 7"})).observation  # "42"
    """

    def __init__(self, tools: Sequence[Tool]) -> None:
        self.tools = {tool.name: tool for tool in tools}
        self.executed_calls: list[ToolCall] = []
        self.last_success: CallRecord | None = None

    def execute_call(self, call: ToolCall) -> CallRecord:
        """Validate and execute `call`. An error becomes the observation, so that the model can try again."""
        tool, executed = self.tools[call.name], False
        try:
            arguments = tool.validate_arguments(deepcopy(call.arguments))  # the function may mutate its arguments
            # Both forms are compared, because a generated default, such as a timestamp, differs at each validation.
            spellings = [_normalize_call(tool, call.arguments), _normalize_call(tool, arguments)]
            if not tool.idempotent and any(spelling in self.executed_calls for spelling in spellings):
                raise ToolError(ALREADY_EXECUTED.format(name=tool.name))
            executed = True
            record = CallRecord(call.name, call.arguments, format_result(tool.function(**arguments), tool.name), True)
            if record == self.last_success:
                raise ToolError(SAME_RESULT)
            self.last_success = record
        except (Exception, SystemExit, CancelledError) as error:
            executed = executed and not isinstance(error, ApprovalError)
            cause = "" if isinstance(error, ToolError) else f"{tool.name} failed with {type(error).__name__}: "
            record = CallRecord(call.name, call.arguments, format_error(f"{cause}{error}"), executed, failed=True)
        if executed:
            self.executed_calls += spellings
        return record


def format_error(message: str) -> str:
    """The observation for an error message, without terminal escape codes and secrets."""
    return f"Error: {redact_error(remove_control_characters(message))[:MAX_RESULT_LENGTH]}"


def format_result(result: Any, tool_name: str) -> str:
    """The observation for a result: its whole content as text or JSON, without secrets. Raises `ToolError`."""
    try:
        value = redact_secrets(convert_to_plain_value(result, MAX_RESULT_LENGTH))
    except ConversionError as error:
        raise ToolError(f"{tool_name} ran, but its result {error}.") from None
    # A secret that consists of digits can be a number in `value`, and is recognised only in the JSON text.
    text = value if isinstance(value, str) else redact_secrets(json.dumps(value, ensure_ascii=False))
    if len(text) > MAX_RESULT_LENGTH:
        raise ToolError(f"{tool_name} ran, but its result is over {MAX_RESULT_LENGTH:,} characters long. Ask for less.")
    return "Done." if value is None or not text.strip() else text


def _normalize_call(tool: Tool, arguments: dict[str, Any]) -> ToolCall:
    """One form for all spellings of a call: "3", 3 and 3.0 are equal, and an omitted argument has its default."""
    properties = tool.parameters["properties"].items()
    defaults = {
        name: schema["default"] for name, schema in properties if isinstance(schema, dict) and "default" in schema
    }
    return ToolCall(tool.name, _normalize_numbers(defaults | arguments))


def _normalize_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _normalize_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_normalize_numbers(item) for item in value]
    return str(value).removesuffix(".0") if type(value) in (int, float) else value
