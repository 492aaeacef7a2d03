import base64
import html
import io
import math
import unicodedata
from dataclasses import replace

import pytest
from PIL import Image

from course_lib.evals.plots import figure, plot_quality_against_cost, plot_rates, plot_slices, show
from course_lib.evals.stats import wilson
from tests.support.runs import make_run

pytestmark = pytest.mark.filterwarnings("error:Glyph")


@pytest.fixture
def render_figure(monkeypatch, caplog):
    """`render_figure(fig)` returns the MIME bundle that a notebook receives, and asserts no font warning."""

    def capture_bundle(fig, alt=""):
        outputs = []
        monkeypatch.setattr("IPython.display.display", lambda data, **_: outputs.append(data))
        show(fig, alt)
        assert not [message for message in caplog.messages if "findfont" in message or "glyph" in message]
        return outputs[0]

    return capture_bundle


def test_korean_is_drawn_from_the_packaged_font_and_decomposed_hangul_looks_the_same(render_figure):
    from matplotlib import font_manager, rcParams

    texts = [unicodedata.normalize(form, "한국어 질문") for form in ("NFC", "NFD")]
    first, second = (render_figure(plot_rates({text: (1, 4)}, text))["image/png"] for text in texts)
    assert first == second
    assert "koreanize_matplotlib" in str(font_manager.findfont(rcParams["font.family"][-1], fallback_to_default=False))


def test_markup_stays_text_in_a_small_opaque_image_with_alt_text(render_figure):
    text = r'$\nonsense{$ <b>"x"</b>'  # As mathtext, this would raise.
    bundle = render_figure(plot_rates({text: (1, 4)}, text))
    assert f'alt="{html.escape(text)}' in bundle["text/html"] and "<b>" not in bundle["text/html"]
    assert bundle["text/plain"] == f"Figure: {text}. {text}: {wilson(1, 4)}"
    png = base64.b64decode(bundle["image/png"])
    assert len(png) < 30_000
    assert Image.open(io.BytesIO(png)).convert("RGBA").getpixel((0, 0)) == (255, 255, 255, 255)


def test_a_callers_own_figure_needs_alt_text_and_gets_plain_log_ticks(render_figure):
    fig, ax = figure()
    ax.semilogx([10, 1000], [1, 2])
    ax.set_title(r"$\nonsense{$ 한국어")
    with pytest.raises(ValueError):
        render_figure(fig)
    assert render_figure(fig, "A rising line.")["text/plain"] == "Figure: A rising line."
    assert "1,000" in [label.get_text() for label in ax.get_xticklabels()]


def test_slices_are_drawn_lowest_first_with_their_intervals():
    (ax,) = plot_slices(make_run([True, True, False, True], slice=list("aabb")), "b is lowest").axes
    assert [label.get_text() for label in ax.get_yticklabels()] == ["b", "a"]
    assert [bar.get_width() for bar in ax.patches] == [0.5, 1]
    assert list(ax.lines[0].get_xdata()) == pytest.approx([wilson(1, 2).low, wilson(1, 2).high])


def test_quality_is_drawn_against_mean_cost(render_figure):
    run = make_run([True, False])
    run = replace(run, results=[replace(result, prompt_tokens=90, completion_tokens=10) for result in run.results])
    fig = plot_quality_against_cost({"Agent": run}, "Half right")
    assert fig.axes[0].lines[0].get_xydata().tolist() == [[100, 0.5]]
    assert "100.0 tokens" in render_figure(fig)["text/plain"]


def test_an_empty_mapping_is_refused():
    with pytest.raises(ValueError):
        plot_rates({}, "Empty")


def test_unmeasured_usage_is_never_plotted_as_zero(render_figure):
    run = make_run([True, False])
    fig = plot_quality_against_cost({"Own client": run}, "No usage")
    assert math.isnan(fig.axes[0].lines[0].get_xdata()[0])
    assert "not measured" in fig.axes[0].get_legend().get_texts()[0].get_text()
    assert "not measured" in render_figure(fig)["text/plain"]
    assert plot_quality_against_cost({"Own client": run}, "Timed", "seconds").axes[0].lines[0].get_ydata() == 0.5

    measured = replace(run.results[0], prompt_tokens=90, completion_tokens=10)
    (ax,) = plot_quality_against_cost({"Agent": replace(run, results=[measured, run.results[1]])}, "Partial").axes
    assert ax.lines[0].get_xydata().tolist() == [[100, 0.5]]
    assert "1 of 2" in ax.get_legend().get_texts()[0].get_text()
