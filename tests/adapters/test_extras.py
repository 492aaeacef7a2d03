import sys

import pytest

from course_lib.adapters.extras import MissingExtraError, import_extra


def test_an_installed_library_is_returned():
    assert import_extra("json", "documents") is sys.modules["json"]


def test_a_missing_library_gives_one_line_that_installs_its_extra_only(monkeypatch):
    monkeypatch.setitem(sys.modules, "pypdf", None)
    with pytest.raises(MissingExtraError) as caught:
        import_extra("pypdf", "documents")
    (line,) = str(caught.value).splitlines()
    assert all(text in line for text in ("pip install", sys.executable, "pypdf[crypto]", "python-docx"))
    assert "gguf" not in line
