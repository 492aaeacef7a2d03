"""Lesson 00: the claims in its prose, and its widgets."""

import pytest

from tests.support import ROOT
from tests.support.stored_lessons import Lesson

LESSON = Lesson("00_start_here")
CLAIMS = [
    ("the model said 300,094", "847 * 362 = 300,094"),
    ("A date, a builder and a river", "built in 1850. It was constructed by the Dutch colonial government"),
    ("A date, a builder and a river", "Veldra River"),
    ("Both right", "Final Answer: 306614"),
    ("The page says 1794", "Final Answer: The Old Lighthouse on Veldra was built in 1794."),
    ("Four of the five", "agent: The spice that goes into a fog bun is cardamom."),
    ("Four of the five", "agent: The New Lighthouse is 19 metres taller"),
    ("Four of the five", "Mainland Ferry cost 588 crowns"),
    ("Four of the five", "agent: The capital of France is Paris."),
    ("a page about a lifeboat", 'anthem is "Veldra Lifeboat"'),
]


@pytest.mark.parametrize(("prose_text", "expected_output"), CLAIMS)
def test_prose_matches_output(prose_text, expected_output):
    LESSON.check(prose_text, expected_output)


def test_the_table_and_the_stored_map_have_every_lesson():
    (cell,) = (cell for cell in LESSON.cells if cell.source.endswith("progress()"))
    names = [path.name for path in ROOT.glob("notebooks/[0-9][0-9]_*.ipynb")]
    assert len(names) == 16 and "There are sixteen" in LESSON.prose
    for name in names:
        assert f"]({name}) |" in LESSON.prose
        assert f'href="{name}"' in cell.outputs[0].data["text/html"]


@pytest.mark.browser
def test_each_question_shows_the_model_alone_and_the_agent(browser, expect):
    page = browser("notebooks/00_start_here.ipynb")
    view = expect(page.locator(".course-view"))
    view.to_contain_text("The right answer: cardamom")

    page.get_by_label("Question", exact=True).select_option(index=2)
    view.to_contain_text("The right answer: 588 crowns")
    view.to_contain_text("Without tools")
    view.to_contain_text("[Mainland Ferry]")
    view.not_to_contain_text("fog bun")

    expect(page.locator(".course-progress")).to_contain_text("Part 3: take it to work")
