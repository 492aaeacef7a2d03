"""What a wheel holds, and how a learner's copy of it is kept up to date."""

import json
import random
import shutil
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from course_lib.cli import course_copy
from course_lib.cli.course_copy import MANIFEST, update_course_copy
from course_lib.teaching.checks import VERDICT_MIME
from tests.support import ROOT

LESSON, EXERCISE = "notebooks/01_tools.ipynb", "exercises/01_tools.ipynb"


def write_notebook(path, *sources, shows=None):
    outputs = [{"output_type": "display_data", "data": shows, "metadata": {}}] if shows else []
    cells = [{"cell_type": "code", "source": source, "metadata": {}, "outputs": outputs} for source in sources]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"cells": cells}), encoding="utf-8")


def read_files(directory):
    return {name: (directory / name).read_bytes() for name in course_copy.list_course_files(directory)}


@pytest.fixture
def course(tmp_path):
    """A shipped course, and a learner's fresh copy of it."""
    shipped, learner_copy = tmp_path / "shipped", tmp_path / "내 강의"
    for name in (LESSON, EXERCISE, "notebooks/.ipynb_checkpoints/01_tools-checkpoint.ipynb"):
        write_notebook(shipped / name, "a = 1\nb = 2")
    assert update_course_copy(shipped, learner_copy) == ["Copied 2 files."]
    return shipped, learner_copy


def test_starting_again_touches_nothing_but_restores_a_deleted_file(course):
    shipped, learner_copy = course
    write_notebook(learner_copy / LESSON, "a = 1\nb = 2", shows={"text/plain": "my run"})
    write_notebook(learner_copy / EXERCISE, "my work")
    before = read_files(learner_copy)
    assert update_course_copy(shipped, learner_copy) == ["It is up to date."] and read_files(learner_copy) == before
    (learner_copy / LESSON).unlink()
    assert update_course_copy(shipped, learner_copy) == [f"Added {LESSON}"]


@pytest.mark.parametrize("name", [LESSON, EXERCISE])
@pytest.mark.parametrize("source", ["a = 1\nb = 2", "new text"])
def test_a_notebook_that_was_only_run_is_updated(course, name, source):
    shipped, learner_copy = course
    write_notebook(learner_copy / name, ["a = 1\n", "b = 2"], shows={VERDICT_MIME: {"state": "not attempted"}})
    write_notebook(shipped / name, source, shows={"text/plain": "recorded again"})
    assert update_course_copy(shipped, learner_copy) == [f"Updated {name}"] and read_files(learner_copy) == read_files(
        shipped
    )


@pytest.mark.parametrize(
    "work",
    [
        lambda path: write_notebook(path, "a = 1\nb = 3"),
        lambda path: write_notebook(path, "a = 1\nb = 2", "# my note"),
        lambda path: write_notebook(path, "a = 1\nb = 2", shows={VERDICT_MIME: {"state": "right"}}),
        lambda path: path.write_bytes(b'{"cells": [\xff'),
        lambda path: path.write_bytes(b"[]"),
    ],
)
def test_work_is_kept_and_the_new_version_arrives_once(course, work):
    shipped, learner_copy = course
    work(learner_copy / EXERCISE)
    mine_before, beside = (learner_copy / EXERCISE).read_bytes(), learner_copy / "exercises/01_tools.new.ipynb"
    write_notebook(shipped / EXERCISE, "new text")
    assert update_course_copy(shipped, learner_copy) == [
        f"Kept your {EXERCISE}. The new version is beside it: {beside.name}"
    ]
    assert beside.read_bytes() == (shipped / EXERCISE).read_bytes()
    beside.unlink()
    assert update_course_copy(shipped, learner_copy) == ["It is up to date."] and not beside.exists()
    assert (learner_copy / EXERCISE).read_bytes() == mine_before


def test_a_dropped_lesson_is_removed_unless_it_holds_work(course):
    shipped, learner_copy = course
    write_notebook(learner_copy / EXERCISE, "my work")
    write_notebook(learner_copy / "notebooks/mine.ipynb", "a = 1\nb = 2")
    for name in (LESSON, EXERCISE):
        (shipped / name).unlink()
    update_course_copy(shipped, learner_copy)
    assert list(read_files(learner_copy)) == [EXERCISE, "notebooks/mine.ipynb"]


@pytest.mark.parametrize("manifest", [None, b"", b"[]", b'{"version": 1, "files": {"x": 3}}'])
def test_a_folder_without_a_usable_manifest_is_taken_for_the_first_releases(course, monkeypatch, tmp_path, manifest):
    shipped, learner_copy = course
    monkeypatch.setattr(course_copy, "FIRST_MANIFEST", (learner_copy / MANIFEST).rename(tmp_path / "first.json"))
    if manifest is not None:
        (learner_copy / MANIFEST).write_bytes(manifest)
    write_notebook(learner_copy / EXERCISE, "my work")
    for name in (LESSON, EXERCISE):
        write_notebook(shipped / name, "new text")
    assert [line.split()[0] for line in update_course_copy(shipped, learner_copy)] == ["Kept", "Updated"]
    assert b"my work" in read_files(learner_copy)[EXERCISE]


def test_fingerprints_still_match_those_of_the_first_release(tmp_path):
    """A change to `hash_content` would make every untouched file of every learner look edited."""
    write_notebook(tmp_path / LESSON, "a = 1\nb = 2")
    assert course_copy.hash_content(tmp_path, LESSON) == "a4317b50a0329ccb"
    assert len(json.loads(course_copy.FIRST_MANIFEST.read_bytes())["files"]) == 47


def test_a_folder_of_a_later_format_is_left_alone(course):
    shipped, learner_copy = course
    (learner_copy / MANIFEST).write_text('{"version": 2}', encoding="utf-8")
    write_notebook(shipped / LESSON, "new text")
    before = read_files(learner_copy)
    assert "later version" in update_course_copy(shipped, learner_copy)[0] and read_files(learner_copy) == before
    assert (learner_copy / MANIFEST).read_text(encoding="utf-8") == '{"version": 2}'


def test_no_order_of_edits_and_upgrades_loses_work(course):
    shipped, learner_copy = course
    random_source, work = random.Random(0), {}
    for step in range(60):
        if random_source.random() < 0.4:
            name = random_source.choice(course_copy.list_course_files(learner_copy))
            write_notebook(learner_copy / name, f"work {step}")
            work[name] = (learner_copy / name).read_bytes()
        if upgraded := random_source.random() < 0.5:
            write_notebook(shipped / EXERCISE, f"version {step}")
        update_course_copy(shipped, learner_copy)
        now = read_files(learner_copy)
        assert work.items() <= now.items() and len(now) <= len(work) + 2
        assert not upgraded or (shipped / EXERCISE).read_bytes() in now.values()


def test_a_wheel_holds_the_course_and_nothing_that_was_left_lying_in_the_checkout(tmp_path):
    lessons = [LESSON, EXERCISE, "solutions/ko/01_tools.ipynb", "notebooks/ko/01_tools.ipynb", "notebooks/images/a.svg"]
    library = ["course_lib/__init__.py", "course_lib/data/recordings/notebooks-01_tools.jsonl"]
    duplicate_names = [f"exercises/01_tools{ending}.ipynb" for ending in ("-Copy1", " (1)", ".new")]
    duplicate_names += [
        f"notebooks/{name}" for name in (".env", "my_labels.json", "Untitled.ipynb", "eval-runs/a.jsonl", "a.csv")
    ]
    duplicate_names += [
        "notebooks/.ipynb_checkpoints/01_tools.ipynb",
        "notebooks/images/.a.svg.tmp",
        f"{library[1]}.new",
    ]
    for name in (*lessons, *library, *duplicate_names):
        write_notebook(tmp_path / name)
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, tmp_path)
    (wheel,) = WheelBuilder(str(tmp_path)).build(directory=str(tmp_path / "dist"), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert packed == {*library, *(f"course_lib/lessons/{name}" for name in lessons)}


def test_a_manifest_written_by_0_2_0_tells_edited_files_from_unedited_ones(course):
    shipped, learner_copy = course
    (learner_copy / MANIFEST).write_bytes(
        (Path(__file__).parents[1] / "fixtures/course_manifest_0.2.0.json").read_bytes()
    )
    write_notebook(learner_copy / EXERCISE, "my work")
    for name in (LESSON, EXERCISE):
        write_notebook(shipped / name, "new text")
    assert [line.split()[0] for line in update_course_copy(shipped, learner_copy)] == ["Kept", "Updated"]
    assert b"my work" in read_files(learner_copy)[EXERCISE]
