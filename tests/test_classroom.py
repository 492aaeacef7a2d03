"""The class server's configuration. classroom/trial.py tries it for real, and needs root."""

import os
import sys

import pytest
from traitlets.config.loader import PyFileConfigLoader

from course_lib.cli import launch, seat
from tests.support import ROOT


def load():
    return PyFileConfigLoader("jupyterhub_config.py", str(ROOT / "classroom")).load_config()


def test_the_hub_is_on_loopback_and_admits_only_the_classs_own_accounts():
    config = load()
    assert config.JupyterHub.bind_url.startswith("http://127.0.0.1:")
    assert (config.JupyterHub.authenticator_class, config.JupyterHub.spawner_class) == ("pam", "localprocess")
    assert config.PAMAuthenticator == {"allowed_groups": {"agent-course"}, "allow_existing_users": False}
    assert "Authenticator" not in config


def test_learners_get_the_shared_models_port_and_no_key(monkeypatch):
    for name in ("COURSE_OLLAMA_PORT", "COURSE_MODEL", "OPENAI_API_KEY"):
        monkeypatch.setenv(name, "11500")
    spawner = load().Spawner
    assert spawner.environment.keys() == {"COURSE_OLLAMA_PORT", "PATH"} and "env_keep" not in spawner
    assert spawner.environment["COURSE_OLLAMA_PORT"] == "11500" and spawner.cmd[-1] == seat.__name__


@pytest.mark.skipif(sys.platform == "win32", reason="JupyterHub does not run on Windows")
def test_a_seat_has_a_private_copy_and_no_kernel_ports(tmp_path, monkeypatch):
    (tmp_path / "wheel/notebooks").mkdir(parents=True)
    (tmp_path / "wheel" / launch.FIRST_LESSON).touch()
    command, directory = [], tmp_path / "agent-course"
    directory.mkdir(mode=0o755)
    monkeypatch.setattr(launch, "PACKED_LESSONS", tmp_path / "wheel")
    monkeypatch.setattr(os, "execv", lambda program, arguments: command.extend(arguments))
    monkeypatch.setattr(sys, "argv", ["seat", *load().Spawner.args])
    for name in ("HOME", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.chdir(tmp_path)
    umask = os.umask(0o022)
    try:
        seat.main()
    finally:
        os.umask(umask)
    assert [path.stat().st_mode & 0o777 for path in (directory, directory / launch.FIRST_LESSON)] == [0o700, 0o600]
    assert f"--ServerApp.default_url=/lab/tree/{launch.FIRST_LESSON}" in command
    assert {"jupyterhub.singleuser", "--KernelManager.transport=ipc", f"--ServerApp.root_dir={directory}"} <= set(
        command
    )
