"""Write a dataset file and load it."""

from course_lib.evals.dataset import load_dataset


def load_text(directory, text, name="cases.csv", file_encoding="utf-8", **options):
    (directory / name).write_bytes(text.encode(file_encoding))
    return load_dataset(directory / name, **options)
