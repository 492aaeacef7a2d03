"""Test the class server end to end: sudo /opt/agent-course/bin/python classroom/trial.py [SCREENSHOTS]

It creates three temporary accounts and a group, starts the hub on free loopback ports, drives Chromium, then removes
them all. A stub server replaces the shared model. See docs/classroom-server.md for the requirements.
"""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import psutil
from playwright.sync_api import Browser, Page, sync_playwright

from course_lib import MODEL
from course_lib.cli import launch

CURRENT_WIDGET = "window.jupyterapp?.shell.currentWidget"
UNRECORDED_REQUEST_CODE = (
    "from course_lib import chat; print(chat([{'role': 'user', 'content': 'A trial of the hub'}]).text)"
)
model_requests: list[str] = []


class ScriptedModel(BaseHTTPRequestHandler):
    """Lists the course's model as Ollama does, and answers every request with the word "scripted"."""

    def do_GET(self) -> None:
        self.send_json({"models": [{"name": MODEL}]})

    def do_POST(self) -> None:
        model_requests.append(self.rfile.read(int(self.headers["content-length"])).decode())
        message = {"role": "assistant", "content": "scripted"}
        self.send_json({"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]})

    def send_json(self, body: Any) -> None:
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *values: Any) -> None:
        pass


def assert_condition(description: str, condition: object) -> None:
    if not condition:
        raise SystemExit(f"FAILED  {description}")
    print(f"ok      {description}", flush=True)


def find_free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"http://127.0.0.1:{probe.getsockname()[1]}"


def list_processes(username: str) -> list[psutil.Process]:
    return [process for process in psutil.process_iter(["username"]) if process.info["username"] == username]


@contextmanager
def create_account(username: str, home: Path, *options: str) -> Iterator[str]:
    """Create a temporary account and yield its password. `home` is mode 0755, so the course must restrict access."""
    subprocess.run(["useradd", "--create-home", "--home-dir", str(home), *options, username], check=True)
    try:
        home.chmod(0o755)
        password = secrets.token_urlsafe()
        subprocess.run(["chpasswd"], input=f"{username}:{password}".encode(), check=True)
        yield password
    finally:
        for process in psutil.wait_procs(list_processes(username), timeout=10)[1]:
            process.kill()
        subprocess.run(["userdel", "--force", username], check=True)


@contextmanager
def start_hub(directory: Path, group: str, model_port: int) -> Iterator[str]:
    """Start the hub with the real configuration, overriding ports and group and exposing jupyterapp. Yield its URL."""
    address, log_path = find_free_address(), directory / "hub.log"
    command = [
        sys.executable,
        "-m",
        "jupyterhub",
        "-f",
        str(Path(__file__).resolve().with_name("jupyterhub_config.py")),
    ]
    command += [f"--JupyterHub.bind_url={address}", f"--JupyterHub.hub_bind_url={find_free_address()}"]
    command += [f"--ConfigurableHTTPProxy.api_url={find_free_address()}", f"--PAMAuthenticator.allowed_groups={group}"]
    command += ["--Spawner.args=--LabApp.expose_app_in_browser=True"]
    environment = os.environ | {"COURSE_OLLAMA_PORT": str(model_port), "OPENAI_API_KEY": "made-up"}
    with log_path.open("wb") as output:
        process = subprocess.Popen(command, cwd=directory, env=environment, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + 180
        while b"JupyterHub is now running" not in log_path.read_bytes():
            if process.poll() is not None or time.monotonic() > deadline:
                raise SystemExit("FAILED  the hub starts")
            time.sleep(0.2)
        yield address
    except BaseException:
        print(log_path.read_text(encoding="utf-8")[-6000:], file=sys.stderr)
        raise
    finally:
        process.terminate()
        process.wait()


def log_in(browser: Browser, address: str, username: str, password: str) -> Page:
    page = browser.new_context(viewport={"width": 1200, "height": 800}).new_page()
    page.set_default_timeout(240_000)
    page.goto(address)
    page.fill("#username_input", username)
    page.fill("#password_input", password)
    with page.expect_navigation():
        page.click("#login_submit")
    return page


def run_cell(page: Page, code: str) -> str:
    """Execute `code` in the kernel of `page`. Return its output, or the name of the exception that it raises."""
    script = f"""async code => {{
        let shown = "";
        const request = {CURRENT_WIDGET}.sessionContext.session.kernel.requestExecute({{code}});
        request.onIOPub = message => shown += message.content.text ?? message.content.ename ?? "";
        await request.done;
        return shown.trim();
    }}"""
    return page.evaluate(script, code)


def run_first_lesson(page: Page, username: str) -> None:
    page.wait_for_function(f"{CURRENT_WIDGET}?.sessionContext?.session?.kernel?.status === 'idle'")
    assert_condition(
        f"{username} logs in and is redirected to lesson 00",
        page.evaluate(f"{CURRENT_WIDGET}.context.path") == launch.FIRST_LESSON,
    )
    page.evaluate("jupyterapp.commands.execute('notebook:clear-all-cell-outputs')")
    page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")
    cells = [
        cell
        for cell in page.evaluate(f"{CURRENT_WIDGET}.content.model.toJSON().cells")
        if cell.get("outputs") is not None
    ]
    all_executed = all(cell["execution_count"] for cell in cells if cell["source"])
    errors = [output for cell in cells for output in cell["outputs"] if output["output_type"] == "error"]
    assert_condition(
        f"{username} runs its {len(cells)} code cells, on recordings alone",
        all_executed and not errors and not model_requests,
    )
    whoami = "import os, pwd; print(pwd.getpwuid(os.getuid()).pw_name, os.environ.get('OPENAI_API_KEY'))"
    assert_condition(
        f"{username}'s kernel runs under that account, without the hub's key",
        run_cell(page, whoami) == f"{username} None",
    )
    transport = run_cell(page, "import ipykernel; print(ipykernel.get_connection_info(unpack=True)['transport'])")
    assert_condition(f"{username}'s kernel uses the ipc transport", transport == "ipc")
    run_cell(page, f"print('the work of {username}', file=open('work.txt', 'w'), flush=True)")


def main(screenshots: Path | None) -> None:
    group = f"trial{secrets.token_hex(3)}"
    ada, bo, outsider = (f"{group}-{username}" for username in ("ada", "bo", "outsider"))
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp", prefix="")))
        directory.chmod(0o755)
        (directory / "hub").mkdir(mode=0o700)
        subprocess.run(["groupadd", group], check=True)
        stack.callback(subprocess.run, ["groupdel", group], check=True)
        group_options = {ada: ["--groups", group], bo: ["--groups", group], outsider: []}
        passwords = {
            username: stack.enter_context(create_account(username, directory / username, *group_options[username]))
            for username in group_options
        }
        model = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), ScriptedModel))
        threading.Thread(target=model.serve_forever, daemon=True).start()
        stack.callback(model.shutdown)
        address = stack.enter_context(start_hub(directory / "hub", group, model.server_port))
        playwright = stack.enter_context(sync_playwright())
        browser = stack.enter_context(playwright.chromium.launch(executable_path=shutil.which("chromium")))

        for description, username, password in [
            ("a learner with a classmate's password", ada, passwords[bo]),
            ("an account outside the class", outsider, passwords[outsider]),
            ("a nonexistent username", f"{group}-new", "any"),
        ]:
            assert_condition(
                f"{description} is refused", log_in(browser, address, username, password).is_visible(".login_error")
            )

        pages = {username: log_in(browser, address, username, passwords[username]) for username in (ada, bo)}
        for username, page in pages.items():
            run_first_lesson(page, username)
        for username, other_username in [(ada, bo), (bo, ada)]:
            page, tab = pages[username], pages[username].context.new_page()
            assert_condition(
                f"{username}'s unrecorded request reaches the shared model",
                run_cell(page, UNRECORDED_REQUEST_CODE) == "scripted",
            )
            for owner, expected in [(username, f"the work of {username}"), (other_username, "PermissionError")]:
                output = run_cell(page, f"print(open('{directory / owner}/agent-course/notebooks/work.txt').read())")
                assert_condition(
                    f"{username} opens {owner}'s file from a cell, and gets: {expected}", output == expected
                )
            for owner, expected_statuses in [(username, {200}), (other_username, {403, 404})]:
                response = tab.goto(f"{address}/user/{owner}/lab/tree/notebooks/work.txt")
                status = response and response.status
                assert_condition(
                    f"{username} opens {owner}'s address in the browser, and gets: {status}",
                    status in expected_statuses,
                )
            if screenshots:
                page.screenshot(path=screenshots / f"{username}-lesson.png")
                tab.screenshot(path=screenshots / f"{username}-refused.png")
        memory_info = min(list_processes(ada), key=psutil.Process.create_time).memory_full_info()
        print(f"A learner's Jupyter server uses {memory_info.pss / 1e6:.0f} MB, excluding kernels.")
    print("The trial passed, and its accounts were deleted.")


if __name__ == "__main__":
    if os.geteuid() != 0:
        raise SystemExit("The trial creates temporary accounts, so run it as root.")
    main(Path(sys.argv[1]) if sys.argv[1:] else None)
