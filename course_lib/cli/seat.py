"""One learner's seat on a class server. JupyterHub runs this under their account: see docs/classroom-server.md."""

import os
import sys
from pathlib import Path

from course_lib.cli import launch


def main() -> None:
    """Make or update the learner's private copy of the course, then become their Jupyter server."""
    os.umask(0o077)  # whatever they save from here on, nobody else can read
    directory = Path.home() / "agent-course"
    options = launch.prepare_course(directory, sys.argv[1:])
    options = [option.replace("--LabApp.default_url", "--ServerApp.default_url") for option in options]  # for the hub
    directory.chmod(0o700)
    os.chdir(directory)
    # Any account could listen to a kernel's outputs on a TCP port, so kernels use socket files in a private directory.
    # A socket's path must be short, and Jupyter's usual directory leaves little room for a user's name.
    os.environ["JUPYTER_RUNTIME_DIR"] = str(Path.home() / ".jupyter" / "run")
    command = [sys.executable, "-P", "-m", "jupyterhub.singleuser", "--KernelManager.transport=ipc", *options]
    os.execv(sys.executable, command)


if __name__ == "__main__":
    main()
