"""Every lesson's slides, in Chromium, with no network."""

import shutil

import pytest

from course_lib.cli.slides import render_slides
from tests.support.jupyterlab import ROOT

pytestmark = pytest.mark.browser

# Each line of text and each picture must lie within one slide's frame.
CUT_OFF = """() => [...document.querySelectorAll("main > section")].flatMap(section => {
    const frame = section.getBoundingClientRect(), cut = [], range = document.createRange();
    const nodes = document.createTreeWalker(section, NodeFilter.SHOW_TEXT | NodeFilter.SHOW_ELEMENT);
    for (let node; node = nodes.nextNode(); ) {
        if (node.nodeName === "IMG" && !node.naturalWidth) cut.push(node.alt);
        if (!["IMG", "IFRAME"].includes(node.nodeName) && !(node.nodeName === "#text" && node.data.trim())) continue;
        if (node.parentElement.closest("details:not([open]) > :not(summary)")) continue;
        range.selectNode(node);
        for (const box of range.getClientRects()) {
            const left = (box.left - frame.left + section.scrollLeft + 1) % 1000;
            const spaces = 16;  // those at the end of a line may hang over
            if (box.width && (box.bottom > frame.bottom + 2 || left + box.width > frame.width + spaces))
                cut.push(node.data ?? node.nodeName);
        }
    }
    return cut;
})"""


@pytest.fixture
def show(tmp_path):
    """Opens some slides. No request for anything but the file itself may be made."""
    driver = pytest.importorskip("playwright.sync_api", reason="needs Playwright: install the ci dependency group")
    if not shutil.which("chromium"):
        pytest.skip("needs a chromium program on the PATH")
    requests = []
    with (
        driver.sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium")) as app,
    ):
        page = app.new_page(viewport={"width": 1024, "height": 576})
        page.route(
            lambda url: not url.startswith("file:"), lambda route: (requests.append(route.request.url), route.abort())
        )

        def open_page(slides):
            file = tmp_path / f"{len(list(tmp_path.iterdir()))}.html"
            file.write_text(slides, encoding="utf-8")
            page.goto(file.as_uri())
            return page

        yield open_page
    assert requests == []


def test_nothing_is_cut_off_and_the_keys_turn_the_slides(show):
    for notebook in sorted(ROOT.glob("notebooks/[0-9][0-9]_*.ipynb")):
        page = show(render_slides(notebook))
        assert page.evaluate(CUT_OFF) == [], notebook.name
        for frame in page.frames[1:]:
            assert frame.locator("details").count(), "a dashboard's script lists its results"
    for key in ("ArrowRight", " ", "ArrowRight", "ArrowLeft"):
        page.keyboard.press(key)
    assert page.inner_text("#place").startswith("3 / ")
    page.keyboard.press("End")
    assert len(set(page.inner_text("#place").split(" / "))) == 1

    # The check can fail, and a script in stored HTML does not run.
    stored = '<div style="white-space:pre">' + "wide " * 300 + "</div><script>window.ran = true</script>"
    page = show(render_slides(notebook).replace("<section>", f"<section>{stored}", 1))
    assert any("wide" in text for text in page.evaluate(CUT_OFF)) and not page.evaluate("window.ran")
