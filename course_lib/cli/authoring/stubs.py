"""Generate an exercise notebook from its solution."""

import re
from pathlib import Path
from typing import Any

from course_lib.cli.authoring.files import AuthoringError, hash_value, normalize_notebook, read_notebook, save_notebook

_BLOCK = re.compile(r"^( *)# BEGIN SOLUTION\n(.*?)^ *# END SOLUTION$", re.M | re.S)
_ENTRY = re.compile(r"""^( *(?:"[^"\n]*"|'[^'\n]*'|\w+): ).+,  # SOLUTION$""", re.M)


def remove_solutions(source: str) -> str:
    """Replace the solutions in the code cell `source` with stubs.

    remove_solutions("# BEGIN SOLUTION\\nx = 1\\n# END SOLUTION")  # "x = ...  # replace the dots with your answer"
    """

    def replace_block(block: re.Match[str]) -> str:
        indent, code = block.groups()
        if indent:
            return f"{indent}raise NotImplementedError  # replace this line with your code"
        if not (names := re.findall(r"^(?:(\w+)(?:: [^=\n]+)? = |(?:def|class) (\w+))", code, re.M)):
            raise AuthoringError(f"A solution outside a function must assign or define a name:\n{code}")
        assigned_name, defined_name = names[-1]
        instruction = "the dots with your answer" if assigned_name else "this line with your definition"
        return f"{assigned_name or defined_name} = ...  # replace {instruction}"

    result = _ENTRY.sub(r"\1...,", _BLOCK.sub(replace_block, source))
    if re.search(r"#\s*(BEGIN |END )?SOLUTION", result + "".join(code for _, code in _BLOCK.findall(source))):
        raise AuthoringError(f"A solution marker is unpaired or mistyped in this cell:\n{source}")
    return result


def build_exercise(solution: Path) -> Any:
    """Return the notebook at `solution` with stubs, and without explanations or outputs."""
    notebook = read_notebook(solution)
    notebook.cells = [cell for cell in notebook.cells if "explanation" not in cell.metadata.get("tags", [])]
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.update(source=remove_solutions(cell.source), outputs=[], execution_count=None)
    normalize_notebook(notebook)
    notebook.metadata["agent_course"] = {"version": 1, "lesson": solution.stem, "fingerprint": _hash_sources(notebook)}
    return notebook


def is_edited(exercise: Any) -> bool:
    """Return whether the cell sources of `exercise` changed since it was generated. Outputs are ignored."""
    return _hash_sources(exercise) != exercise.metadata.get("agent_course", {}).get("fingerprint")


def get_exercise_path(solution: Path) -> Path:
    """Return the path in exercises/ for solutions/NAME or solutions/ko/NAME."""
    directory = next(directory for directory in solution.parents if directory.name == "solutions")
    return directory.with_name("exercises") / solution.relative_to(directory)


def write_exercise(solution: Path, *, force: bool = False) -> Path:
    """Write the exercise notebook for `solution`. An edited one raises AuthoringError unless `force` is set."""
    exercise_path = get_exercise_path(solution)
    if exercise_path.exists() and not force and is_edited(read_notebook(exercise_path)):
        raise AuthoringError(f"{exercise_path} has been edited, so it was not overwritten. Move it, or pass --force.")
    save_notebook(build_exercise(solution), exercise_path)
    return exercise_path


def _hash_sources(notebook: Any) -> str:
    return hash_value([[cell.cell_type, cell.source] for cell in notebook.cells if cell.source.strip()])
