"""`agent-course model`: download the course's two models from their publishers, and create them in Ollama."""

import shutil
from pathlib import Path

from course_lib.adapters import ollama
from course_lib.adapters.extras import import_extra
from course_lib.model import MODEL, ModelError, local
from course_lib.model.install import MODELFILE, SOURCES
from course_lib.model.redaction import redact_error
from course_lib.model.settings import TOKENIZER_FILE

CONFIG_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json")


def install_models() -> None:
    """Do the steps that remain, so that running it again finishes an interrupted installation."""
    from filelock import FileLock, Timeout

    for module_name in ("gguf", "huggingface_hub", "tokenizers"):
        import_extra(module_name, "model")
    home_directory = local.get_home_directory()
    try:
        ollama.find_program()
        with FileLock(home_directory / "install.lock", timeout=0):
            _install_missing_parts(home_directory / "installing")
    except Timeout:
        raise ModelError("Another `agent-course model` is running. Wait for it to finish.") from None
    except ollama.OllamaError as error:
        raise ModelError(f"{error}\nThen run `agent-course model` again.") from None
    except OSError as error:
        raise ModelError(
            f"The installation failed: {error}\nFix that, or set COURSE_HOME to another directory, and run it again."
        ) from None


def is_up_to_date() -> bool:
    """Whether the local model has this version's chat template, which `install_models` applies."""
    return f'TEMPLATE """{ollama.get_template(local.get_address(), MODEL)}"""' in MODELFILE.read_text(encoding="utf-8")


def _install_missing_parts(work_directory: Path) -> None:
    installed_models = local.start_server()
    work_directory.mkdir(exist_ok=True)
    if missing_models := [model for model in SOURCES if model not in installed_models]:
        _check_requirements(missing_models, work_directory)
    modelfile = MODELFILE.read_text(encoding="utf-8")
    for model in missing_models:
        gguf_path = _build_gguf(model, work_directory / model)
        print(f"Creating {model} in Ollama ...", flush=True)
        instructions = f"FROM ./{gguf_path.name}\n{modelfile if model == MODEL else ''}"
        ollama.create_model(local.get_address(), model, instructions, gguf_path.parent)
        gguf_path.unlink()
    if MODEL in installed_models:  # another version of the course may have created it with another Modelfile
        # In `work_directory` itself, Ollama would read FROM as the download directory of the same name.
        ollama.create_model(local.get_address(), MODEL, f"FROM {MODEL}\n{modelfile}", work_directory / "update")
    if not local.is_installed():
        _download_files(MODEL, work_directory / MODEL, ["tokenizer.json"])
        (work_directory / MODEL / "tokenizer.json").replace(local.get_home_directory() / TOKENIZER_FILE)
    shutil.rmtree(work_directory)


def _check_requirements(models: list[str], work_directory: Path) -> None:
    """Print what installing `models` needs, and raise `ModelError` if the disk has too little space."""
    sources = [SOURCES[model] for model in models]
    disk_gb = sum(source.disk_gb for source in sources)
    print(
        f"This downloads {sum(source.download_gb for source in sources):.1f} GB, and needs {disk_gb:.1f} GB of disk "
        f"space during the installation and {sum(source.memory_gb for source in sources):.1f} GB of memory to run.",
        flush=True,
    )
    reusable_bytes = sum(path.stat().st_size for model in models for path in work_directory.glob(f"{model}/*"))
    available_gb = (shutil.disk_usage(work_directory).free + reusable_bytes) / 1e9
    if available_gb < disk_gb:
        raise ModelError(
            f"The installation needs {disk_gb:.1f} GB free in {work_directory.parent}, "
            f"which has {available_gb:.1f} GB.\n"
            "Free some space, or set COURSE_HOME to a directory on a larger disk."
        )


def _build_gguf(model: str, model_directory: Path) -> Path:
    """Download and convert `model`, unless an interrupted installation has done so, and delete the original weights."""
    from course_lib.adapters.gguf_files import write_gguf

    source, gguf_path = SOURCES[model], model_directory / "model.gguf"
    if not gguf_path.exists():
        print(f"Downloading {source.repository} ...", flush=True)
        _download_files(model, model_directory, [*CONFIG_FILES, *source.weight_files])
        write_gguf(model_directory, gguf_path, source.quantization, source.pre_tokenizer)
    for file_name in source.weight_files:
        (model_directory / file_name).unlink(missing_ok=True)
    return gguf_path


def _download_files(model: str, model_directory: Path, file_names: list[str]) -> None:
    from course_lib.adapters.hugging_face import download_file

    source = SOURCES[model]
    try:
        for file_name in file_names:
            download_file(source.repository, source.revision, model_directory / file_name)
    except Exception as error:  # the hub raises its own errors, its HTTP library's and the file system's
        raise ModelError(
            f"Could not download {source.repository} from Hugging Face: {redact_error(str(error))}\n"
            "Check the connection and run `agent-course model` again to resume the download."
        ) from None
