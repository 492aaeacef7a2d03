"""One module for each lesson, found by its name: lesson01.py has the checks, questions and widgets of lesson 01."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any


def load_lesson(number: str) -> dict[str, Any]:
    """The names that a lesson's module defines, or {} for an unknown lesson: `load_lesson("01")["QUESTIONS"]`."""
    module_name = f"{__name__}.lesson{number}"
    return vars(import_module(module_name)) if str(number).isdigit() and find_spec(module_name) else {}
