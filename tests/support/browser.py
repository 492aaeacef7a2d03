import shutil
from contextlib import ExitStack

import pytest

from tests.support import jupyterlab as lab

# Loading JupyterLab is slower than running a lesson, so consecutive tests share a window.
WINDOW_STACK, PAGES = ExitStack(), []


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(nextitem):
    """Stop Playwright before a non-browser test, which would conflict with its event loop."""
    try:
        return (yield)
    finally:
        if "browser" not in getattr(nextitem, "fixturenames", ()):
            PAGES.clear()
            WINDOW_STACK.close()


@pytest.fixture(scope="session")
def lab_server(tmp_path_factory):
    pytest.importorskip("playwright", reason="needs Playwright: install the ci dependency group")
    if not shutil.which("chromium"):
        pytest.skip("needs a chromium program on the PATH")
    with lab.start_jupyterlab(tmp_path_factory.mktemp("lab")) as server, WINDOW_STACK:
        yield server


@pytest.fixture
def browser(lab_server):
    """`browser("notebooks/01_tools.ipynb")` opens that notebook, runs it, and returns the Playwright page.

    Call it once in a test.
    """
    if not PAGES:
        PAGES.append(WINDOW_STACK.enter_context(lab.open_window(lab_server)))
    with ExitStack() as stack:
        yield lambda notebook, run=True: stack.enter_context(lab.open_notebook_in_page(PAGES[0], notebook, run=run))


@pytest.fixture
def expect(lab_server):
    """Return Playwright's auto-retrying `expect`. As a fixture, it lets test files import without Playwright."""
    from playwright.sync_api import expect

    return expect
