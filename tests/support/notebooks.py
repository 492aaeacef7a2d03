"""Builders of minimal saved exercise notebooks."""

import json

from course_lib.teaching.checks import VERDICT_MIME, Verdict
from course_lib.teaching.checks.answer_cells import hash_cell


def make_code_cell(source, *outputs):
    return {"cell_type": "code", "source": source, "metadata": {}, "outputs": list(outputs), "execution_count": None}


def make_check_cell(exercise_id, state="right", answer_source=None, **details):
    """A check cell with its verdict. `answer_source` is the answer cell when checked; 0.1.0 did not store its hash."""
    metadata = {VERDICT_MIME: {"answer_cells": [hash_cell(answer_source)]}} if answer_source else {}
    data = Verdict(exercise_id, state, **details)._repr_mimebundle_()
    output = {"output_type": "display_data", "data": data, "metadata": metadata}
    return make_code_cell(f'check("{exercise_id}", answer)', output)


def save_notebook(path, *cells):
    path.parent.mkdir(parents=True, exist_ok=True)
    notebook = {"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}
    path.write_text(json.dumps(notebook), encoding="utf-8")
    return path
