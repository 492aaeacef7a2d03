"""Read a stored lesson, so that a test can compare its prose with its outputs."""

from course_lib.cli import authoring
from tests.support import ROOT


def collapse_whitespace(text):
    return " ".join(text.split())


def list_output_texts(cell):
    return [output.get("text") or output.data["text/plain"] for output in cell.get("outputs", [])]


class Lesson:
    """`Lesson("00_start_here").check("the model said 300,094", "847 * 362 = 300,094")`"""

    def __init__(self, name):
        self.cells = authoring.read_notebook(ROOT / "notebooks" / f"{name}.ipynb").cells
        self.prose = collapse_whitespace(
            " ".join(cell.source for cell in self.cells)
        )  # code too, for the titles of plots
        self.outputs = [text for cell in self.cells for text in list_output_texts(cell)]

    def printed(self, code=None):
        """Return the whitespace-normalized outputs of all cells, or of the one cell whose source contains `code`."""
        if code is None:
            return collapse_whitespace(" ".join(self.outputs))
        (cell,) = (cell for cell in self.cells if cell.cell_type == "code" and code in cell.source)
        return collapse_whitespace(" ".join(list_output_texts(cell)))

    def check(self, prose_text, expected_output):
        """Assert that `prose_text` is in the prose and `expected_output` in an output, ignoring line breaks."""
        assert prose_text in self.prose, f"The prose does not say {prose_text!r}"
        assert expected_output in self.printed() or any(expected_output in text for text in self.outputs), (
            f"No output shows {expected_output!r}"
        )
