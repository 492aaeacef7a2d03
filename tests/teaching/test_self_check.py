import json

import pytest

from course_lib.teaching import self_check
from course_lib.teaching.questions import load_questions

pytestmark = pytest.mark.browser


def test_a_stored_self_check_works_by_keyboard_before_the_notebook_is_trusted(browser, expect, tmp_path_factory):
    output = {"output_type": "display_data", "metadata": {}, "data": {"text/html": self_check("01")._repr_html_()}}
    cell = {"cell_type": "code", "source": "", "metadata": {}, "execution_count": 1, "outputs": [output]}
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    notebook = {"cells": [cell], "metadata": kernel, "nbformat": 4, "nbformat_minor": 4}
    (course_directory,) = tmp_path_factory.getbasetemp().glob("lab[0-9]*/course")
    (course_directory / "questions.ipynb").write_text(json.dumps(notebook), encoding="utf-8")
    page = browser("questions.ipynb", run=False)
    assert not page.evaluate("jupyterapp.shell.currentWidget.content.widgets[0].model.trusted")

    question, options = load_questions("01")[0]
    explanations = page.locator(".jp-OutputArea details > div")
    page.locator(".jp-OutputArea summary").first.focus()
    for index, option in enumerate(options):
        expect(explanations.nth(index)).to_be_hidden()
        page.keyboard.press("Enter" if index % 2 else "Space")
        expect(explanations.nth(index)).to_be_visible()
        expect(explanations.nth(index)).to_contain_text("Right" if option == question.right else "Not this one")
        page.keyboard.press("Tab")
