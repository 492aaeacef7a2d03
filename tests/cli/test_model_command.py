"""`agent-course model`, with a fake Ollama and one-layer models in place of the downloads."""

import shutil
import sys
from types import SimpleNamespace

import pytest
from filelock import FileLock

from course_lib.adapters import gguf_files, hugging_face, ollama
from course_lib.cli.model_command import install_models
from course_lib.model import EMBEDDING_MODEL, MODEL, ModelError, install, local
from tests.support import ROOT
from tests.support.loopback import KEY
from tests.support.tiny_models import build_model_files, encode_safetensors

MODELFILE = install.MODELFILE.read_text(encoding="utf-8")
DISK_GB = sum(source.disk_gb for source in install.SOURCES.values())


@pytest.fixture
def machine(sandbox, monkeypatch):
    """Has the fake Ollama on PATH. `steps` lists each (action, model) done, and `errors` makes one fail once."""
    if sys.platform == "win32":
        pytest.skip("the fake Ollama is a script with a #! line")
    program = sandbox / "bin" / "ollama"
    source = (ROOT / "tests/support/fake_ollama.py").read_text(encoding="utf-8")
    program.write_text(f"#!{sys.executable} -IS\n{source}", encoding="utf-8")
    program.chmod(0o755)
    monkeypatch.setenv("FAKE_OLLAMA_DIRECTORY", str(sandbox))
    state = SimpleNamespace(steps=[], errors={}, servers=[], free_bytes=100e9, store=sandbox / "store")
    real = SimpleNamespace(write=gguf_files.write_gguf, create=ollama.create_model, spawn=ollama.spawn_server)

    def record_step(*step):
        if error := state.errors.pop(step, None):
            raise error
        state.steps.append(step)

    def download_file(repository, revision, output_path):
        assert len(revision) == 40
        model = output_path.parent.name
        if output_path.exists():
            return
        if output_path.name == install.SOURCES[model].weight_files[0]:
            record_step("download", model)
        files = build_model_files("llama" if model == MODEL else "bert")
        output_path.parent.mkdir(exist_ok=True)
        output_path.write_bytes(files.get(output_path.name, encode_safetensors({})))

    def write_gguf(model_directory, *arguments):
        record_step("convert", model_directory.name)
        real.write(model_directory, *arguments)

    def create_model(host, model, *arguments):
        record_step("create", model)
        real.create(host, model, *arguments)

    def spawn_server(*arguments):
        state.servers.append(real.spawn(*arguments))
        return state.servers[-1]

    monkeypatch.setattr(hugging_face, "download_file", download_file)
    monkeypatch.setattr(gguf_files, "write_gguf", write_gguf)
    monkeypatch.setattr(ollama, "create_model", create_model)
    monkeypatch.setattr(ollama, "spawn_server", spawn_server)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=state.free_bytes))
    yield state
    for server in state.servers:
        server.terminate()
        server.wait()


def list_steps(*models):
    return [(action, model) for model in models for action in ("download", "convert", "create")]


def assert_installed(machine):
    assert local.is_installed()
    assert {MODEL, EMBEDDING_MODEL} <= ollama.list_models(local.get_address())
    assert MODELFILE in (machine.store / MODEL).read_text(encoding="utf-8")
    assert not (local.get_home_directory() / "installing").exists()
    assert [server.poll() for server in machine.servers] == [None]


def test_without_ollama_it_says_where_to_get_it_and_creates_no_file(sandbox):
    with pytest.raises(ModelError, match="ollama.com/download.*conda-forge"):
        install_models()
    assert not local.get_home_directory().exists()


def test_both_models_are_created_from_gguf_files_on_a_loopback_server(machine, sandbox, capsys):
    install_models()
    assert_installed(machine)
    assert machine.steps == list_steps(MODEL, EMBEDDING_MODEL)
    assert (machine.store / MODEL).read_text(encoding="utf-8") == f"FROM ./model.gguf\n{MODELFILE}"
    assert (machine.store / EMBEDDING_MODEL).read_text(encoding="utf-8") == "FROM ./model.gguf\n"
    host, no_cloud = (sandbox / "servers").read_text(encoding="utf-8").split()
    assert (host.partition(":")[0], no_cloud) == ("127.0.0.1", "1")
    memory_gb = sum(source.memory_gb for source in install.SOURCES.values())
    first_line = capsys.readouterr().out.splitlines()[0]
    assert f"{DISK_GB:.1f} GB" in first_line and f"{memory_gb:.1f} GB" in first_line

    machine.servers[0].terminate()  # as after a reboot: the first unrecorded request starts it again
    machine.servers[0].wait()
    assert local.get_local_server(MODEL).url == f"http://{local.get_address()}/v1"


def test_a_running_ollama_is_used_and_its_other_models_are_unchanged(machine):
    local.start_server()
    (machine.store / "llama3").write_text("the learner's own", encoding="utf-8")
    install_models()
    assert_installed(machine)
    assert ollama.list_models(local.get_address()) == {"llama3", MODEL, EMBEDDING_MODEL}
    assert (machine.store / "llama3").read_text(encoding="utf-8") == "the learner's own"


def test_an_existing_installation_gets_the_current_modelfile_with_no_download(machine, monkeypatch):
    install_models()
    (machine.store / MODEL).write_text('TEMPLATE """{{ .Prompt }}"""', encoding="utf-8")
    machine.steps, machine.free_bytes = [], 1e6
    monkeypatch.setattr(hugging_face, "download_file", lambda *arguments: pytest.fail(f"downloaded {arguments}"))
    install_models()
    assert_installed(machine)
    assert machine.steps == [("create", MODEL)]


def test_a_missing_tokenizer_is_downloaded_without_the_weights(machine):
    install_models()
    shutil.rmtree(local.get_home_directory())
    machine.steps.clear()
    install_models()
    assert_installed(machine)
    assert machine.steps == [("create", MODEL)]


def test_insufficient_disk_space_is_reported_before_the_download(machine):
    machine.free_bytes = 3e9
    with pytest.raises(ModelError, match=rf"{DISK_GB:.1f} GB .* 3.0 GB.\n.*COURSE_HOME"):
        install_models()
    assert machine.steps == [] and not local.is_installed()


def test_downloaded_files_count_towards_the_required_disk_space(machine):
    machine.errors["convert", MODEL] = KeyboardInterrupt()
    with pytest.raises(KeyboardInterrupt):
        install_models()
    machine.free_bytes = DISK_GB * 1e9 - 1000
    install_models()
    assert_installed(machine)


@pytest.mark.parametrize("step", list_steps(MODEL, EMBEDDING_MODEL), ids="-".join)
def test_an_interrupted_installation_resumes_and_repeats_no_download_or_conversion(machine, step):
    machine.errors[step] = KeyboardInterrupt()
    with pytest.raises(KeyboardInterrupt):
        install_models()
    assert not local.is_installed()
    if step[1] == EMBEDDING_MODEL:  # the chat model can already be queried, so it must have its template
        assert MODELFILE in (machine.store / MODEL).read_text(encoding="utf-8")
    install_models()
    assert_installed(machine)
    modelfile_updates = [("create", MODEL)] if step[1] == EMBEDDING_MODEL else []
    assert machine.steps == list_steps(MODEL, EMBEDDING_MODEL) + modelfile_updates


def test_a_download_error_is_reported_without_the_token(machine, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", KEY)
    machine.errors["download", MODEL] = ConnectionError(f"no route with {KEY}")
    with pytest.raises(ModelError, match=r"no route with \[hidden\]\n.*agent-course model"):
        install_models()


@pytest.mark.parametrize("command, message", [("serve", "ollama.log"), ("create", "scripted failure")])
def test_an_ollama_error_is_reported(machine, monkeypatch, command, message):
    monkeypatch.setenv("FAKE_OLLAMA_FAILING_COMMAND", command)
    with pytest.raises(ModelError, match=message):
        install_models()
    assert not local.is_installed()


def test_an_unwritable_home_directory_is_reported(machine):
    local.get_home_directory().write_text("a file, not a directory", encoding="utf-8")
    with pytest.raises(ModelError, match="COURSE_HOME"):
        install_models()


def test_a_concurrent_installation_is_refused(machine):
    with FileLock(local.get_home_directory() / "install.lock"), pytest.raises(ModelError, match="Another"):
        install_models()
    assert machine.steps == []


def test_the_modelfile_sets_the_context_and_disables_the_repeat_penalty():
    assert f"num_ctx {local.CONTEXT}\n" in MODELFILE and "repeat_penalty 1.0\n" in MODELFILE
