"""Require approval, from a person or a rule, before a tool with side effects is executed."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from typing import Any

from course_lib.agent.parsing import ToolCall
from course_lib.agent.tools import ApprovalError, Tool, tool
from course_lib.model.redaction import redact_secrets

REFUSED = "The user did not approve this, so it was not done. Do not try again. Answer the question."


def ask_person(call: ToolCall) -> bool:
    """Show the whole call and wait for a typed "y" or "yes". With no input to read, return False.

    ask_person(ToolCall("SendMessage", {"to": "reception", "text": "Two towels, please."}))
    """
    try:  # a dict's repr escapes line breaks and terminal codes, so an argument cannot overwrite the prompt
        return input(redact_secrets(f"Run {call.name} with {call.arguments}? [y/N] ")).strip().lower() in ("y", "yes")
    except (EOFError, NotImplementedError):  # a notebook kernel without stdin raises NotImplementedError
        return False


def needs_approval(function: Callable[..., Any], approve: Callable[[ToolCall], bool] = ask_person) -> Tool:
    """The same tool, executed only when `approve(call)` returns True. Any other result, or an error, denies the call.

    `approve` receives the validated arguments of every call, defaults included.

    Agent([search_web(), needs_approval(send_message)])
    """
    original = tool(function)

    def execute_if_approved(**arguments: Any) -> Any:
        try:
            decision = approve(ToolCall(original.name, deepcopy(arguments)))
        except Exception as error:
            raise ApprovalError(f"Approval failed with {error!r}, so {original.name} was not executed.") from error
        if decision is not True:  # the string "no" is truthy
            raise ApprovalError(REFUSED)
        return original.function(**arguments)

    return replace(original, function=execute_if_approved)
