"""The structure of the library: which module imports which, and what an import loads."""

import ast
import subprocess
import sys
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name

import pytest

import course_lib
from tests.support import ROOT

HEAVY_LIBRARIES = {"openai", "httpx2", "pandas", "numpy", "scipy", "matplotlib", "bm25s", "ipywidgets", "pydantic"}
FRAMEWORKS = (
    "langchain",
    "langgraph",
    "smolagents",
    "llama_index",
    "crewai",
    "autogen",
    "pydantic_ai",
    "pydantic_evals",
)
# A package may import only from a lower layer, so `agent` and `evals` cannot import each other.
LAYERS = {"adapters": 0, "model": 1, "panels": 1, "agent": 2, "evals": 2, "teaching": 3, "cli": 4}


def find_imported_names(source, package):
    """Yield the full name of everything that `source` imports, including imports inside functions."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def read_imports(root):
    """Map each module of course_lib to the names that it imports. The lazy re-exports of the root are excluded."""
    imports = {}
    for path in (root / "course_lib").rglob("*.py"):
        parts = path.relative_to(root).with_suffix("").parts
        module = ".".join(parts).removesuffix(".__init__")
        if module != "course_lib" and parts[1] != "data":
            imports[module] = set(find_imported_names(path.read_bytes(), ".".join(parts[:-1])))
    return imports


def build_import_graph(root):
    """Map each module of course_lib to the modules of course_lib that it imports."""
    imports = read_imports(root)

    def find_module(name):
        if name in imports:
            return name
        parent, _, attribute = name.rpartition(".")
        if parent != "course_lib":
            return parent
        value = getattr(course_lib, attribute)
        return getattr(value, "__module__", None) or getattr(value, "__name__", "course_lib.model")

    return {
        module: {find_module(name) for name in names if name.startswith("course_lib.")} - {module}
        for module, names in imports.items()
    }


def find_upward_imports(graph):
    pairs = [(module, imported) for module in graph for imported in graph[module]]
    packages = [(module.split(".")[1], imported.split(".")[1], module, imported) for module, imported in pairs]
    return [
        (module, imported)
        for source, target, module, imported in packages
        if source != target and LAYERS[target] >= LAYERS[source]
    ]


def write_modules(root, sources):
    for name, source in sources.items():
        path = root / "course_lib" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(source, encoding="utf-8")
    return root


def test_the_library_has_only_the_listed_packages():
    assert {module.split(".")[1] for module in build_import_graph(ROOT)} == set(LAYERS)


def test_imports_point_to_lower_layers():
    assert find_upward_imports(build_import_graph(ROOT)) == []


def test_there_is_no_import_cycle():
    graph = build_import_graph(ROOT)
    assert set(TopologicalSorter(graph).static_order()) == set(graph)


@pytest.mark.parametrize("source", ["from course_lib.agent.loop import Agent", "from course_lib import Agent"])
def test_an_upward_import_is_detected(tmp_path, source):
    graph = build_import_graph(write_modules(tmp_path, {"evals/run.py": source}))
    assert find_upward_imports(graph) == [("course_lib.evals.run", "course_lib.agent.loop")]


def test_a_cycle_through_a_function_level_import_is_detected(tmp_path):
    sources = {"evals/a.py": "from course_lib.evals.b import B", "evals/b.py": "def load():\n    from . import a"}
    with pytest.raises(CycleError):
        TopologicalSorter(build_import_graph(write_modules(tmp_path, sources))).prepare()


def test_no_agent_framework_is_imported():
    assert [name for names in read_imports(ROOT).values() for name in names if name.startswith(FRAMEWORKS)] == []


@pytest.mark.parametrize(
    "code", ["import course_lib", "import course_lib.cli", "from course_lib import Agent, run_eval"]
)
def test_importing_loads_no_heavy_library(code):
    command = [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"]
    loaded_modules = subprocess.run(command, cwd=ROOT, capture_output=True, encoding="utf-8", check=True).stdout
    assert {*HEAVY_LIBRARIES, "jupyterlab"} & set(loaded_modules.split()) == set()


def test_every_public_name_exists_and_is_documented():
    expected = "client tool calculator search_web system_prompt ToolError parse_reply ToolCall FinalAnswer ReplyError"
    assert {*expected.split(), "Agent", "load_dataset", "run_eval", "graders"} <= set(dir(course_lib))
    assert [name for name in course_lib.__all__ if not getattr(course_lib, name).__doc__] == []
    with pytest.raises(AttributeError, match="Agnet"):
        course_lib.Agnet  # noqa: B018
