import csv
import html
import shutil
import subprocess
import sys
import unicodedata
from dataclasses import replace

import pandas as pd
import pytest

from course_lib.evals.dataset import Case, save_dataset
from course_lib.evals.online.request_log import Request, request_table
from course_lib.evals.report import dashboard, save_csv, slices_table
from course_lib.evals.run import Result, Run
from course_lib.evals.stats import wilson
from tests.support import ROOT
from tests.support.runs import make_paired_runs, make_run

MARKUP = "</script><img src=x onerror=\"document.title='ran'\"> $x^2$ {{ 7 * 7 }} <!-- 한국어"


def make_markup_run():
    step = {"reply": MARKUP, "tool": MARKUP, "arguments": {"x": float("nan")}, "observation": MARKUP, "failed": True}
    case = Case(MARKUP, MARKUP, (MARKUP, "b"), {"slice": MARKUP})
    result = Result(case, 0, MARKUP, 0.0, MARKUP + "\ud83d", "fail", trace={"steps": [step], "stopped": MARKUP})
    return Run(MARKUP, [result, *make_run([True, "error"]).results])


def read_csv_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def save_dashboard(run, path):
    dashboard(run).save(path)


def test_slices_table_counts_cases_and_keeps_those_with_no_slice():
    table = slices_table(make_run([[True, True], [False, False], [True, True]], slice=["a", "a", ""]))
    assert list(table.index) == ["a", "(none)"]
    assert list(table.loc["a"]) == pytest.approx([2, 0.5, wilson(1, 2).low, wilson(1, 2).high])


@pytest.mark.parametrize(
    "build_table", [Run.table, slices_table, lambda run: request_table([Request("1", "Fare?", "$5 or $6")])]
)
def test_every_table_and_any_part_of_it_is_excluded_from_mathjax(build_table):
    pd.reset_option("display.html.use_mathjax")
    assert "mathjax_ignore" in build_table(make_run([True], slice=["$5 or $6"])).head(1)._repr_html_()


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1+1", "@SUM(A1)", "\t=1", " =1"])
def test_csv_keeps_formulas_as_text_in_every_column(tmp_path, text):
    case = Case(text, text, (text, "b"), {text: text, "change": -1.5})
    save_csv(Run("r", [Result(case, 0, text, 0.0, text, "fail")]), tmp_path / "r.csv")
    (row,) = csv.DictReader((tmp_path / "r.csv").read_text(encoding="utf-8-sig").splitlines())
    assert {row[name] for name in ("id", "input", "output", "reason", f"'{text}")} == {f"'{text}"}
    assert (row["reference"], row["change"]) == (f"'{text} | b", "-1.5")


def test_csv_has_a_byte_order_mark_composed_korean_and_a_tables_index(tmp_path):
    save_csv(slices_table(make_run([True], slice=[unicodedata.normalize("NFD", "한국어")])), tmp_path / "r.csv")
    text = (tmp_path / "r.csv").read_text(encoding="utf-8")
    assert text.startswith('\ufeff"slice"') and '"한국어",1' in text


def test_the_dashboard_escapes_everything_and_saves_a_lone_surrogate(tmp_path):
    page = dashboard(make_markup_run(), threshold=0.5)
    page.save(tmp_path / "page.html")
    saved = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "<img" not in saved and saved.count("</script>") == 1 and "한국어" in saved
    assert "Broken run" in saved and "http" not in saved.replace("http-equiv", "")
    framed = page._repr_html_().split("srcdoc='")[1].split("'")[0]
    assert html.unescape(framed) == saved and "<img" not in page._repr_html_()


def test_only_columns_that_group_cases_become_slices():
    page = dashboard(make_run([True] * 4, language=["en", "ko"] * 2, note=list("abcd"), split=["dev"] * 4)).html
    assert "By language" in page and "By note" not in page and "By split" not in page


def test_reports_name_the_model_system_grader_and_baseline(tmp_path):
    sources = {"model": "model-b", "system": "app:answer", "grader": "exact_match"}
    run = replace(make_run([True], model=["City bike"]), **sources)
    baseline = replace(make_run([True], "last-release"), grader="exact_match", model="model-a")
    save_csv(run, tmp_path / "r.csv", baseline=baseline)
    (row,) = read_csv_rows(tmp_path / "r.csv")
    assert row.items() >= (sources | {"baseline": "last-release", "case_model": "City bike"}).items()
    page = dashboard(run, baseline=baseline).html
    assert all(name in page for name in [*sources.values(), "last-release", "model-a", "not recorded"])


def test_unmeasured_usage_is_never_shown_as_zero(tmp_path):
    run = make_run([True] * 3)
    assert "not measured" in dashboard(run).html
    measured = [replace(r, prompt_tokens=n, completion_tokens=0) for r, n in zip(run.results, [0, 2468], strict=False)]
    run = replace(run, results=[*measured, run.results[2]])
    assert "1,234" in dashboard(run).html and "not measured for 1" in dashboard(run).html
    save_csv(run, tmp_path / "r.csv")
    rows = read_csv_rows(tmp_path / "r.csv")
    assert [row["prompt_tokens"] for row in rows] == ["0", "2468", "not measured"]
    assert rows[0]["model"] == "not recorded"


@pytest.mark.parametrize("secret", ["Zq7<&>'x\"\\9LmVb4Tt", "Zq7 /+=x9LmVb4Tt", "Zq7비밀번호x9LmVb4Tt"])
@pytest.mark.parametrize("status", ["fail", "error"])
def test_no_report_contains_a_secret_from_any_field(tmp_path, monkeypatch, secret, status):
    monkeypatch.setenv("DB_PASSWORD", secret)
    columns = {"slice": secret, secret: [secret], "nested": {secret: secret}, "critical": "yes"}
    trace = {"steps": [{secret: secret}], "error": ValueError(secret)}
    shared, new, removed = (
        Result(Case(f"{secret}{n}", f"{n}{secret}", (secret, "b"), columns), 0, secret, 0, secret, status, trace=trace)
        for n in range(3)
    )
    new = replace(new, case=replace(new.case, columns=columns | {secret: f"other {secret}"}))
    run = Run(secret, [shared, new, *make_run([True]).results], system=secret, grader=secret, model=secret)
    baseline = replace(run, results=[shared, removed])
    page = dashboard(run, 0.5, baseline, floors={secret: 1})
    page.save(tmp_path / "page.html")
    save_csv(run, tmp_path / "run.csv", baseline=baseline)
    save_csv(pd.DataFrame({secret: [secret, [secret]]}, index=pd.Index([secret] * 2, name="key")), tmp_path / "t.csv")
    texts = [page.summary, page._repr_html_(), *(path.read_text(encoding="utf-8") for path in tmp_path.iterdir())]
    assert not any("Zq7" in text or "9LmVb4Tt" in text for text in texts)


@pytest.mark.parametrize("save", [save_csv, save_dashboard])
def test_a_report_replaces_only_its_own_unedited_output(tmp_path, save):
    path = tmp_path / "report"
    path.touch()
    save(make_run([True]), path)
    first = path.read_bytes()
    save(make_run([False]), path)
    annotated = path.read_bytes().replace(b"scripted fail", b"checked: the reference is wrong")
    assert first != path.read_bytes() != annotated
    path.write_bytes(annotated)
    with pytest.raises(FileExistsError, match="report"):
        save(make_run([False]), path)
    assert path.read_bytes() == annotated
    path.unlink()
    save(make_run([True]), path)
    assert path.read_bytes() == first


@pytest.mark.parametrize("save", [save_csv, save_dashboard])
def test_a_report_never_replaces_an_input(tmp_path, save):
    run, rows = make_run([True]), [{"input": "a", "reference": "b"}]
    (tmp_path / "typed.csv").write_text("input,reference\na,b\n", encoding="utf-8")
    save_csv(pd.DataFrame(rows), tmp_path / "generated.csv")
    save_dataset(rows, tmp_path / "cases.jsonl")
    run.save(tmp_path / "log.jsonl")
    contents = {path: path.read_bytes() for path in tmp_path.glob("[a-z]*")}
    for path in [*contents, tmp_path]:
        with pytest.raises(FileExistsError):
            save(run, path)
    assert len(contents) == 4 and contents == {path: path.read_bytes() for path in contents}


def test_a_table_keeps_its_numbers_text_and_empty_cells(tmp_path):
    table = pd.DataFrame({"count": [1, 2], "rate": [-0.5, None], "text": ['007 "a",\nb', None]})
    save_csv(table, tmp_path / "t.csv")
    assert [list(row.values()) for row in read_csv_rows(tmp_path / "t.csv")] == [
        ["1", "-0.5", '007 "a",\nb'],
        ["2", "", ""],
    ]


def test_a_run_is_saved_without_importing_pandas(tmp_path):
    code = (
        "import sys; from course_lib.evals.report import save_csv; from tests.support.runs import make_run; "
        "save_csv(make_run([True]), sys.argv[1]); assert 'pandas' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "r.csv"], cwd=ROOT, check=True)
    assert read_csv_rows(tmp_path / "r.csv")[0]["status"] == "pass"


@pytest.fixture
def tab():
    playwright = pytest.importorskip("playwright.sync_api", reason="needs Playwright: install the ci dependency group")
    if not shutil.which("chromium"):
        pytest.skip("needs a chromium program on the PATH")
    with (
        playwright.sync_playwright() as driver,
        driver.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):
        page, errors = browser.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: request.url.startswith("file:") or errors.append(request.url))
        yield page
        assert not errors


@pytest.mark.browser
def test_ten_thousand_results_drill_down_from_verdict_to_one_case(tab, tmp_path):
    from playwright.sync_api import expect

    slices = ["한국어" if index % 10 == 0 else "look-up" for index in range(10_000)]
    old = make_run([index != 1 for index in range(10_000)], slice=slices)
    new = make_run([index % 20 != 0 for index in range(10_000)], slice=slices)
    dashboard(new, 0.9, replace(old, results=old.results[::-1])).save(tmp_path / "page.html")
    tab.goto((tmp_path / "page.html").as_uri())
    expect(tab.locator("#verdict h2")).to_have_text("Gate failed")
    expect(tab.locator("#count")).to_have_text("Showing 50 of 500")
    track, bar = (tab.locator(selector).first.bounding_box() for selector in (".track", ".track i"))
    assert (bar["x"], bar["width"]) == pytest.approx((track["x"], track["width"] / 2), abs=1)
    tab.select_option("#status", "better")
    expect(tab.locator("#count")).to_have_text("Showing 1 of 1")
    tab.select_option("#status", "all")
    tab.click("td button:text('한국어')")
    tab.click("#more")
    expect(tab.locator("#count")).to_have_text("Showing 100 of 1,000")
    tab.fill("#search", "question 9980")
    tab.click("summary")
    expect(tab.locator("#list dl")).to_contain_text("Baseline (pass)")

    backgrounds = set()
    for scheme in ("light", "dark"):
        tab.emulate_media(color_scheme=scheme)
        backgrounds.add(tab.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


@pytest.mark.browser
def test_markup_stays_text_down_to_the_trace_in_a_notebooks_frame(tab):
    from playwright.sync_api import expect

    tab.set_content(dashboard(make_markup_run())._repr_html_())
    frame = tab.frame_locator("iframe")
    frame.get_by_role("button", name=MARKUP).click()
    frame.locator("summary").click()
    expect(frame.locator("dd.step")).to_have_text([MARKUP, MARKUP])
    expect(frame.locator("h1")).to_have_text(MARKUP)
    expect(frame.locator("img")).to_have_count(0)
    assert tab.evaluate("document.querySelector('iframe').contentDocument") is None


@pytest.mark.browser
def test_an_inconclusive_page_lists_unshared_cases_and_searches_every_column(tab):
    from playwright.sync_api import expect

    columns = {"customer": [f"Customer-{index:02}" for index in range(25)], "critical": ["x"] + [""] * 24}
    run, baseline = make_run([True, False] + [True] * 23, **columns), make_paired_runs(unchanged=40)[1]
    tab.set_content(dashboard(run, baseline=baseline).html)
    expect(tab.locator("#verdict h2")).to_have_text("Gate inconclusive")
    expect(tab.locator(".unshared dt")).to_have_text([str(index) for index in range(25, 40)])
    tab.select_option("#status", "critical")
    expect(tab.locator("#list .question")).to_have_text(["Question 0"])
    tab.select_option("#status", "all")
    tab.fill("#search", "customer-17")
    expect(tab.locator("#list .question")).to_have_text(["Question 17"])
    tab.click("#list summary")
    expect(tab.locator("#list dl")).to_contain_text("Customer-17")


@pytest.mark.browser
def test_slices_and_the_verdict_use_every_repeat(tab):
    from playwright.sync_api import expect

    run = make_run([[True, True, False]] * 6, slice=["refunds"] * 6)
    tab.set_content(dashboard(run, baseline=make_run([True] * 6), floors={"refunds": 0.9}).html)
    expect(tab.locator("#verdict")).to_contain_text("-33.3 points")
    expect(tab.locator("#verdict")).to_contain_text("floor of 90%")
    expect(tab.locator("td").last).to_have_text("-33.3 pts")
