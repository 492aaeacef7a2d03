"""A class on one Linux server: sudo jupyterhub -f jupyterhub_config.py. See docs/classroom-server.md."""

import os
import sys
from pathlib import Path

c = get_config()  # type: ignore[name-defined]  # noqa: F821  (JupyterHub provides it)

# Passwords cross this connection, so set up TLS before you bind it to any other address.
c.JupyterHub.bind_url = "http://127.0.0.1:8000"

# A login is an account on this machine, with its own password, that you have put in this group. The hub makes none.
c.JupyterHub.authenticator_class = "pam"
c.PAMAuthenticator.allowed_groups = {"agent-course"}
c.PAMAuthenticator.allow_existing_users = False  # so that leaving the group ends a learner's access

# Each server runs under its learner's account, on their own copy of the course.
c.JupyterHub.spawner_class = "localprocess"
c.Spawner.cmd = [sys.executable, "-P", "-m", "course_lib.cli.seat"]
c.Spawner.args = ["--lang", "en"]
c.Spawner.http_timeout = 180  # a whole room logs in at once

# Recordings answer first, and any other request goes to the one Ollama on this port.
# No key and no COURSE_MODEL is handed on: a learner can read their environment.
c.Spawner.environment = {
    "COURSE_OLLAMA_PORT": os.environ.get("COURSE_OLLAMA_PORT", "11434"),
    "PATH": os.pathsep.join([str(Path(sys.executable).parent), "/usr/local/bin", "/usr/bin", "/bin"]),
}
