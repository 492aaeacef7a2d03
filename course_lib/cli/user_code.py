"""Import the function that `--system` or `--grader` names."""

import importlib
import importlib.util
import re
import site
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from hashlib import sha256
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from course_lib.model.redaction import find_secrets, registered_secrets


class UserCodeLoader:
    """Imports each named file so that it, and not another module of the same name, is the one that runs.

    UserCodeLoader().load_function("bots/queue.py:answer", "--system")
    """

    def __init__(self) -> None:
        self.working_directory = Path.cwd()  # the user's code may change the working directory
        self.import_directories: list[str] = []

    def load_function(self, spec: str, option: str) -> Callable[..., Any]:
        """The function that `module:function` or `directory/file.py:function` names. `option` is for error messages."""
        target, _, name = spec.rpartition(":")
        if not target or not name:
            raise ValueError(f"{option} {spec} must be module:function, such as my_app:answer for my_app.py.")
        path = self.working_directory / Path(target if target.endswith(".py") else f"{target}.py").expanduser()
        if target.endswith(".py") and not path.is_file():
            raise ValueError(f"{option} {spec}: there is no file {path}.")
        if path.is_file():
            self._check_deferred_imports(path, option)
            with chdir(path.parent):  # the file may read a .env of its own
                registered_secrets.update(find_secrets())
        # Cached bytecode would miss an edit that keeps the file's size and falls within the same second.
        previous_setting, sys.dont_write_bytecode = sys.dont_write_bytecode, True
        try:
            with self._prefer_directory(path.parent if path.is_file() else self.working_directory):
                module = _import_file(path.resolve()) if path.is_file() else importlib.import_module(target)
        except (Exception, SystemExit) as error:
            is_relative = "relative import" in str(error)
            advice = " Name a module of a package as package.module:function." if is_relative else ""
            frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
            location = f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else f"in {self.working_directory}"
            raise ValueError(
                f"{option} {spec} failed to import ({location}): {type(error).__name__}: {error}{advice}"
            ) from None
        finally:
            sys.dont_write_bytecode = previous_setting
        if not callable(function := getattr(module, name, None)):
            raise ValueError(f"{option} {spec}: {module.__file__} has no function named {name}.")
        return function

    def _check_deferred_imports(self, path: Path, option: str) -> None:
        """Refuse an import inside a function of `path` that would resolve beside the file that was loaded first."""
        for name in re.findall(r"(?m)^[ \t]+(?:from|import) (\w+)", path.read_text(encoding="latin-1")):
            own, other = (
                PathFinder.find_spec(name, each) for each in ([str(path.parent.resolve())], self.import_directories)
            )
            if own and other and own.origin != other.origin:
                raise ValueError(f"{option}: `import {name}` could mean {own.origin} or {other.origin}. Rename one.")

    @contextmanager
    def _prefer_directory(self, directory: Path) -> Iterator[None]:
        """Resolve imports in `directory` first, even where an earlier file imported a module of the same name."""
        own_directory = str(directory.resolve())
        earlier_directories = [entry for entry in self.import_directories if entry != own_directory]
        shadowed = {
            name: sys.modules.pop(name)
            for name, module in list(sys.modules.items())
            if _is_provided_by(module, name, earlier_directories)
            and PathFinder.find_spec(name.partition(".")[0], [own_directory])
        }
        self._set_import_directories([own_directory, *earlier_directories, str(self.working_directory)])
        yield
        sys.modules.update(shadowed)
        if earlier_directories:  # imports inside the functions of the first file still resolve beside that file
            self._set_import_directories([earlier_directories[0], *self.import_directories])

    def _set_import_directories(self, directories: list[str]) -> None:
        """Put `directories` after the standard library, so that a user's queue.py or csv.py cannot replace its own."""
        sys.path[:] = [entry for entry in sys.path if entry not in self.import_directories]
        self.import_directories = list(dict.fromkeys(directories))
        site_directories = [*site.getsitepackages(), site.getusersitepackages()]
        index = next((index for index, entry in enumerate(sys.path) if entry in site_directories), len(sys.path))
        sys.path[index:index] = self.import_directories


def _is_provided_by(module: ModuleType, name: str, directories: list[str]) -> bool:
    """Whether the module called `name` was imported from one of `directories`."""
    file = Path(getattr(getattr(module, "__spec__", None), "origin", None) or "")
    roots = [Path(directory, name.partition(".")[0]) for directory in directories]
    return any(file.with_suffix("").is_relative_to(root) for root in roots if file.name)


def _import_file(path: Path) -> ModuleType:
    """Import `path` under its usual name if that name resolves to it, so that other files share the one module."""
    usual_spec = importlib.util.find_spec(path.stem) if path.stem.isidentifier() else None
    if usual_spec and usual_spec.origin == str(path):
        return importlib.import_module(path.stem)
    name = f"user_code_{sha256(bytes(path)).hexdigest()[:12]}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]
