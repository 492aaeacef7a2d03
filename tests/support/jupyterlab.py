"""Drive a real JupyterLab, on a temporary copy of the course, with Playwright."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

from tests.support import ROOT

CURRENT_WIDGET = "window.jupyterapp?.shell.currentWidget"
SETTINGS = {
    "notebook-extension/tracker": {"windowingMode": "none"},  # keep off-screen cells in the page
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "docmanager-extension/plugin": {"autosave": False},
}


@contextmanager
def start_jupyterlab(directory):
    """Copy the course into `directory` and serve it on loopback. Yield the server's URL and token."""
    for name in ("notebooks", "exercises", "solutions"):
        shutil.copytree(ROOT / name, directory / "course" / name)
    for name, values in SETTINGS.items():
        path = directory / "config/lab/user-settings/@jupyterlab" / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values), encoding="utf-8")
    environment = os.environ | {
        f"JUPYTER_{name.upper()}_DIR": str(directory / name) for name in ("config", "data", "runtime")
    }
    environment |= {"JUPYTER_TOKEN": secrets.token_hex(), "COURSE_LIVE": "0", "COURSE_MODEL": ""}
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"]
    options += ["--LabApp.extension_manager=readonly", "--ServerApp.jpserver_extensions=jupyter_lsp=False"]
    log_path = directory / "server.log"
    with log_path.open("wb") as output:
        command = [sys.executable, "-m", "jupyterlab", *options]
        server = subprocess.Popen(command, cwd=directory / "course", env=environment, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + 120
        while "is running at" not in log_path.read_text(encoding="utf-8"):
            if server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"JupyterLab did not start:\n{log_path.read_text(encoding='utf-8')}")
            time.sleep(0.1)
        server_info = json.loads(next(directory.glob("runtime/jpserver-*.json")).read_text(encoding="utf-8"))
        yield server_info["url"], server_info["token"]
    finally:
        server.terminate()
        server.wait()


@contextmanager
def open_window(server):
    """Open JupyterLab in Chromium, with no notebook. Yield the Playwright page."""
    from playwright.sync_api import expect, sync_playwright

    url, token = server
    expect.set_options(timeout=30_000)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):
        page = browser.new_page(viewport={"width": 1100, "height": 1400})
        page.set_default_timeout(120_000)
        page.goto(f"{url}lab/workspaces/{secrets.token_hex(4)}?token={token}")
        page.wait_for_function(CURRENT_WIDGET)
        page.evaluate("jupyterapp.restored.then(() => {})")
        yield page


@contextmanager
def open_notebook_in_page(page, notebook, *, run=True):
    """Open `notebook` in a new kernel and, if `run`, execute all cells. On exit, close all documents unsaved."""
    try:
        page.evaluate("path => jupyterapp.commands.execute('docmanager:open', {path}).then(() => {})", notebook)
        page.wait_for_function(f"{CURRENT_WIDGET}?.sessionContext?.session?.kernel?.status === 'idle'")
        if run:
            page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")
            cells = page.evaluate(f"{CURRENT_WIDGET}.content.model.toJSON().cells")
            for cell in (cell for cell in cells if cell["cell_type"] == "code"):
                errors = [output["evalue"] for output in cell["outputs"] if output["output_type"] == "error"]
                if "raises-exception" not in cell["metadata"].get("tags", []):
                    assert cell["execution_count"] and not errors, f"{errors} in:\n{cell['source']}"
        yield page
    finally:
        page.evaluate("jupyterapp.serviceManager.sessions.shutdownAll()")
        page.evaluate("[...jupyterapp.shell.widgets('main')].forEach(tab => tab.context && tab.dispose())")


@contextmanager
def open_notebook(server, notebook, *, run=True):
    """Open `notebook` in a new browser window. Yield the Playwright page."""
    with open_window(server) as page, open_notebook_in_page(page, notebook, run=run):
        yield page
