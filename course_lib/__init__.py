"""The course's library. Each name is imported when it is first used, so that `import course_lib` is instant."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from course_lib.agent.calculator import calculator as calculator
    from course_lib.agent.loop import Agent as Agent
    from course_lib.agent.parsing import FinalAnswer as FinalAnswer
    from course_lib.agent.parsing import ReplyError as ReplyError
    from course_lib.agent.parsing import ToolCall as ToolCall
    from course_lib.agent.parsing import parse_reply as parse_reply
    from course_lib.agent.prompt import system_prompt as system_prompt
    from course_lib.agent.search import search_web as search_web
    from course_lib.agent.search import search_wikipedia as search_wikipedia
    from course_lib.agent.tools import Tool as Tool
    from course_lib.agent.tools import ToolError as ToolError
    from course_lib.agent.tools import tool as tool
    from course_lib.evals import graders as graders
    from course_lib.evals.dataset import load_dataset as load_dataset
    from course_lib.evals.run import load_run as load_run
    from course_lib.evals.runner import run_eval as run_eval
    from course_lib.model import MODEL as MODEL
    from course_lib.model import ModelError as ModelError
    from course_lib.model import chat as chat
    from course_lib.model import client as client

_NAMES_BY_MODULE = {
    "model": ["MODEL", "ModelError", "chat", "client"],
    "agent.tools": ["Tool", "ToolError", "tool"],
    "agent.calculator": ["calculator"],
    "agent.search": ["search_web", "search_wikipedia"],
    "agent.prompt": ["system_prompt"],
    "agent.parsing": ["FinalAnswer", "ReplyError", "ToolCall", "parse_reply"],
    "agent.loop": ["Agent"],
    "evals.dataset": ["load_dataset"],
    "evals.runner": ["run_eval"],
    "evals.run": ["load_run"],
}
_MODULE_BY_NAME = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}
__all__ = [*_MODULE_BY_NAME, "graders"]


def __getattr__(name: str) -> Any:
    if name == "graders":
        return import_module("course_lib.evals.graders")
    if name in _MODULE_BY_NAME:
        return getattr(import_module(f"course_lib.{_MODULE_BY_NAME[name]}"), name)
    raise AttributeError(f"module 'course_lib' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
