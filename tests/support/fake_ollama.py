"""A fake `ollama` program with `serve` and `create`. A model is a file in the store that holds its Modelfile."""

import json
import os
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

HOST, DIRECTORY = os.environ["OLLAMA_HOST"], Path(os.environ["FAKE_OLLAMA_DIRECTORY"])
STORE = DIRECTORY / "store"


class ModelListHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"models": [{"name": f"{path.name}:latest"} for path in STORE.iterdir()]}).encode())


def run_server():
    STORE.mkdir(exist_ok=True)
    with (DIRECTORY / "servers").open("a", encoding="utf-8") as file:
        print(HOST, os.environ.get("OLLAMA_NO_CLOUD"), file=file)
    host, port = HOST.split(":")
    HTTPServer((host, int(port)), ModelListHandler).serve_forever()


def create_model(name, modelfile_path):
    """Like Ollama 0.34.1 and later, accept only a GGUF file or an existing model as the source."""
    modelfile = modelfile_path.read_text(encoding="utf-8")
    source = modelfile.splitlines()[0].removeprefix("FROM ")
    source_path = modelfile_path.parent / source
    if source_path.exists():  # a path has priority over a model of the same name
        if not (source_path.is_file() and source_path.read_bytes().startswith(b"GGUF")):
            sys.exit(f"Error: {source} is not a GGUF file")
    elif not (STORE / source).exists():
        sys.exit(f"Error: {source} was not found")
    (STORE / name).write_text(modelfile, encoding="utf-8")


if os.environ.get("FAKE_OLLAMA_FAILING_COMMAND") == sys.argv[1]:
    sys.exit("working ...\nError: scripted failure")
match sys.argv[1:]:
    case ["serve"]:
        run_server()
    case ["create", name, "--file", modelfile_path]:
        create_model(name, Path(modelfile_path))
    case _:
        sys.exit(f"Error: unsupported arguments {sys.argv[1:]}")
