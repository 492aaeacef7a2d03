"""A tool is a function plus a description that the model can read."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, overload

from course_lib.adapters.coroutines import resolve_awaitable
from course_lib.agent.schemas import Validator, describe_function, load_schema, omit_parameters


class ToolError(Exception):
    """A tool call failed. The model reads the message, so say what to try: `raise ToolError("Give a city name.")`."""


class ApprovalError(ToolError):
    """A call was not approved, so the tool's function was not executed. Lesson 13 introduces approval."""


@dataclass(frozen=True)
class Tool:
    """A function that the model may call. Create one with `@tool` or `Tool.from_schema`; call it like the function."""

    name: str
    description: str
    parameters: dict[str, Any]  # a JSON Schema
    validator: Validator = field(repr=False)
    function: Callable[..., Any] = field(repr=False)
    idempotent: bool = False  # executing a call twice has the same effect as executing it once

    def __call__(self, /, *values: Any, **arguments: Any) -> Any:
        names = list(self.parameters["properties"])
        named_arguments = dict(zip(names, values, strict=False)) | arguments
        if len(named_arguments) != len(values) + len(arguments):
            raise ToolError(f"{self.name} takes one value for each of: {', '.join(names)}.")
        try:
            return resolve_awaitable(self.function(**self.validate_arguments(named_arguments)))
        except ApprovalError as error:  # the caller may be another tool, whose own function was executed
            raise ToolError(str(error)) from None

    def validate_arguments(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Return `arguments` as the function will receive them, or raise `ToolError`."""
        names = self.parameters["properties"]
        if unknown := [name for name in arguments if name not in names]:
            raise ToolError(f"{self.name} has no parameter {unknown[0]!r}. It takes: {', '.join(names) or 'nothing'}.")
        try:
            return self.validator(arguments)
        except ValueError as error:
            raise ToolError(f"Bad arguments for {self.name}. {error}.") from None

    @property
    def schema(self) -> dict[str, Any]:
        """All that the model is told about the tool."""
        return {"name": self.name, "description": self.description, "parameters": self.parameters}

    @classmethod
    def from_schema(cls, schema: dict[str, Any], function: Callable[..., Any], *, idempotent: bool = False) -> "Tool":
        """Create a tool from an existing JSON description.

        Tool.from_schema({"name": "Weather", "description": "The weather now.", "parameters": {...}}, get_weather)
        """
        return cls(*load_schema(schema, function), function, idempotent)


@overload
def tool(function: Callable[..., Any], *, name: str = "", idempotent: bool = False) -> Tool: ...
@overload
def tool(*, name: str = "", idempotent: bool = False) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(function: Callable[..., Any] | None = None, *, name: str = "", idempotent: bool = False) -> Any:
    '''Turn a function into a `Tool`. The schema comes from its type hints and its docstring.

    The agent executes a call at most once for each question, unless the tool is `idempotent`.

    @tool(name="ReadNote", idempotent=True)
    def read_note(title: str) -> str:
        """Read a saved note.

        Args:
            title: The note's title.
        """
    '''
    if function is None:
        return partial(tool, name=name, idempotent=idempotent)
    if isinstance(function, partial) and isinstance(function.func, Tool):
        function = _bind_arguments(function.func, function.args, function.keywords)
    if isinstance(function, Tool):
        return replace(function, name=name or function.name, idempotent=idempotent or function.idempotent)
    return Tool(*describe_function(function, name), function, idempotent)


def _bind_arguments(original: Tool, values: tuple[Any, ...], keywords: dict[str, Any]) -> Tool:
    bound = dict(zip(original.parameters["properties"], values, strict=False)) | keywords
    if len(bound) != len(values) + len(keywords) or not bound.keys() <= original.parameters["properties"].keys():
        raise TypeError(f"The bound arguments {list(bound)} do not match the parameters of {original.name}.")
    parameters = omit_parameters(original.parameters, bound)
    return replace(original, parameters=parameters, validator=lambda arguments: original.validator(arguments | bound))
