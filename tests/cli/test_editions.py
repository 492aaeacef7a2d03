"""Test that translated editions are complete, synchronized with the English, and run in their language."""

import os
import re
import subprocess
import sys

import pytest

from course_lib.adapters.translations import list_languages, load_translations
from course_lib.cli import authoring
from course_lib.cli.authoring import catalogue, editions
from course_lib.teaching.checks import VERDICT_MIME
from tests.support import ROOT
from tests.support.translation_rules import find_message_faults, find_notebook_faults

ENGLISH_PATHS = authoring.list_notebooks(ROOT)
EDITIONS = editions.list_editions(ROOT)
HANGUL = re.compile("[가-힣]")


def format_test_id(path):
    return f"{path.parent.name}-{path.stem}"


@pytest.mark.parametrize("english_path", ENGLISH_PATHS, ids=format_test_id)
def test_prose_is_translated_and_keeps_numbers_code_and_links(english_path):
    faults = [f"{language}: {fault}" for language in EDITIONS for fault in find_notebook_faults(english_path, language)]
    assert not faults, "\n".join(["See docs/translating.md.", *faults])


def test_every_translation_has_an_english_notebook():
    translated_paths = [path for language in EDITIONS for path in ROOT.glob(f"*/{language}/*.ipynb")]
    assert [path for path in translated_paths if not (path.parents[1] / path.name).exists()] == []


@pytest.mark.parametrize("language", list_languages())
def test_messages_are_translated(language):
    """A catalogue may be incomplete until its language has an edition."""
    faults = []
    for path, entries in catalogue.build_catalogues(ROOT / "course_lib", language).items():
        catalogue_faults = catalogue.list_untranslated_entries(entries) if language in EDITIONS else []
        for entry in entries:
            if entry.id and entry.string and not entry.fuzzy:
                catalogue_faults += [f"{entry.id!r}: {fault}" for fault in find_message_faults(entry.id, entry.string)]
        faults += [f"{path.name}: {fault}" for fault in catalogue_faults]
    assert not faults, "\n".join(["Run `agent-course messages`, and see docs/translating.md.", *faults])


@pytest.mark.parametrize(
    ("directory", "course_lang", "expected"),
    [("ko", "", "질문"), ("ko", "en", "Question"), ("x", "ko", "질문"), ("x", "", "Question")],
)
def test_the_directory_sets_the_language_unless_course_lang_is_set(tmp_path, directory, course_lang, expected):
    (tmp_path / directory).mkdir()
    code = "from course_lib.adapters.translations import _; import os; os.chdir('..'); print(ascii(_('Question')))"
    environment = os.environ | {"COURSE_LANG": course_lang}
    stdout = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path / directory, env=environment, text=True)
    assert stdout.strip() == ascii(expected)


@pytest.fixture(scope="module")
def korean_kernel(tmp_path_factory):
    """Run all notebooks in one kernel, in a directory named ko: startup and imports dominate most run times.

    Its variables are cleared between notebooks. nbval shows that the same code also runs in a kernel of its own.
    """
    from jupyter_client.manager import start_new_kernel

    (directory := tmp_path_factory.mktemp("edition") / "notebooks" / "ko").mkdir(parents=True)
    (directory.parents[1] / "exercises").mkdir()  # lesson 00's map detects the course root by these two directories
    manager, client = start_new_kernel(cwd=str(directory), env=os.environ | {"COURSE_LANG": ""})

    def run_notebook(notebook):
        messages = []
        client.execute_interactive("%reset -f", timeout=300)
        for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
            reply = client.execute_interactive(
                cell.source, output_hook=messages.append, stop_on_error=False, timeout=300
            )
            expected_status = "error" if "raises-exception" in cell.metadata.get("tags", []) else "ok"
            assert reply["content"]["status"] == expected_status, f"{reply['content'].get('evalue')} in:\n{cell.source}"
        return [message["content"] for message in messages if message["msg_type"] in ("display_data", "execute_result")]

    yield run_notebook
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def extract_verdicts(outputs):
    saved_verdicts = [output["data"][VERDICT_MIME] for output in outputs if VERDICT_MIME in output.get("data", {})]
    return [(verdict["version"], verdict["exercise"], verdict["state"]) for verdict in saved_verdicts]


@pytest.mark.parametrize("english_path", ENGLISH_PATHS, ids=format_test_id)
def test_a_korean_notebook_runs_in_korean_to_the_same_verdicts(english_path, korean_kernel, request):
    if english_path.name.startswith("15_"):
        request.getfixturevalue("data_dir")
    notebook = editions.build_edition(english_path, "ko")  # the first test compares the stored file with this
    stored_outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    outputs = korean_kernel(notebook)
    assert extract_verdicts(outputs) == extract_verdicts(stored_outputs)
    if english_path.parent.name == "solutions":
        stub_outputs = korean_kernel(authoring.build_exercise(english_path))
        assert extract_verdicts(stub_outputs) == [
            (version, name, "not attempted") for version, name, _ in extract_verdicts(stored_outputs)
        ]
        outputs += stub_outputs
    for data in (output["data"] for output in outputs):
        if VERDICT_MIME in data or authoring.WIDGET_MIME in data:
            assert HANGUL.search(data["text/plain"]), data["text/plain"]
    texts = {output["data"]["text/plain"] for output in outputs}
    placeholder_prefix = load_translations("ko")[editions.format_placeholder("{purpose}")].partition("{")[0]
    stored_texts = [output["data"]["text/plain"] for output in stored_outputs if "data" in output]
    assert {text for text in stored_texts if text.startswith(placeholder_prefix)} <= texts
