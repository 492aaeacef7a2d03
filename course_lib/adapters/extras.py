"""Import a library that only one of the package's extras installs."""

import sys
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType


class MissingExtraError(ImportError):
    """An optional library is not installed. The message is one line, with the install command."""

    def _render_traceback_(self) -> list[str]:
        """Jupyter shows these lines in place of a traceback."""
        return [str(self)]


def import_extra(module_name: str, extra: str) -> ModuleType:
    """Import `module_name`, or raise `MissingExtraError` with the command that installs `extra`.

    pypdf = import_extra("pypdf", "documents")
    """
    try:
        return import_module(module_name)
    except ModuleNotFoundError as error:
        command = format_install_command(extra)
        raise MissingExtraError(f"{error.name} is missing. To install the `{extra}` extra, run: {command}") from None


def format_install_command(extra: str) -> str:
    """The command that installs `extra` for this interpreter. It names the libraries, as the course is not on PyPI."""
    from importlib.metadata import requires

    requirements = [line.partition(";") for line in requires("agent-course") or []]
    packages = " ".join(f'"{name.strip()}"' for name, _, marker in requirements if extra in marker)
    if find_spec("pip"):
        return f'"{sys.executable}" -m pip install {packages}'
    return f'uv pip install --python "{sys.executable}" {packages}'  # uv creates environments without pip
