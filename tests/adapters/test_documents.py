"""Reading PDF and Word files, and rejecting unsupported or corrupt documents."""

import sys

import docx
import pypdf
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from PIL import Image

from course_lib import search_web
from course_lib.adapters.extras import MissingExtraError
from course_lib.agent.pages import read_pages, split_passages
from course_lib.evals.plots import figure


def write_pdf(path, *lines):
    fig, ax = figure()
    ax.remove()
    for number, line in enumerate(lines):
        fig.text(0.05, 0.9 - number / 10, line)
    fig.savefig(path, format="pdf")


def test_pdf_and_word_files_are_searched_with_text_files(tmp_path):
    write_pdf(tmp_path / "Parking.PDF", "The car park closes", "at midnight. Permits cost 12 euros.")
    word = docx.Document()
    word.add_heading("Canteen")
    for row, cells in zip(word.add_table(2, 2).rows, [("Soup", "4 euros"), ("Pie", "7 euros")], strict=True):
        row.cells[0].text, row.cells[1].text = cells
    word.add_paragraph("점심은 정오에 나온다.")
    word.save(tmp_path / "Food.docx")
    (tmp_path / "~$Food.docx").write_bytes(b"\x05owner\0\0")  # exists while the file is open in Word
    (tmp_path / "Post.md").write_text("Letters go out daily.", encoding="utf-8")

    search = search_web(tmp_path, sentences=1)
    assert search("When does the car park close?") == "[Parking] The car park closes at midnight."
    assert search("pie") == "[Food] Canteen: Pie | 7 euros"
    assert search("점심") == "[Food] Canteen: 점심은 정오에 나온다."
    assert search("letters") == "[Post] Letters go out daily."


def test_an_encrypted_pdf_is_read_unless_it_needs_a_password(tmp_path):
    def write_encrypted_pdf(password):
        write_pdf(tmp_path / "Rules.pdf", "Dogs are welcome.")
        writer = pypdf.PdfWriter(clone_from=tmp_path / "Rules.pdf")
        writer.encrypt(password, "owner", algorithm="AES-128")
        writer.write(tmp_path / "Rules.pdf")

    write_encrypted_pdf("")
    assert search_web(tmp_path)("dogs") == "[Rules] Dogs are welcome."
    write_encrypted_pdf("secret")
    with pytest.raises(ValueError, match="Rules.pdf"):
        search_web(tmp_path)


@pytest.mark.parametrize("name, module_name", [("a.pdf", "pypdf"), ("a.docx", "docx")])
def test_a_missing_extra_is_not_reported_as_a_corrupt_file(tmp_path, monkeypatch, name, module_name):
    monkeypatch.setitem(sys.modules, module_name, None)
    (tmp_path / name).write_bytes(b"")
    with pytest.raises(MissingExtraError, match="documents"):
        search_web(tmp_path)


@pytest.mark.parametrize("name", ["old.doc", "규정.hwp", "truncated.docx", "scan.pdf"])
def test_an_unreadable_document_raises_an_error_that_names_it(tmp_path, name):
    (tmp_path / "fine.md").write_text("All is well.", encoding="utf-8")
    if name == "scan.pdf":
        write_pdf(tmp_path / name)
    else:
        (tmp_path / name).write_bytes(b"PK\x03\x04")
    with pytest.raises(ValueError, match=name):
        search_web(tmp_path)


@pytest.mark.parametrize("line_ending", ["\n", "\r\n", "\r"])
def test_a_title_and_a_list_are_found_with_any_line_ending(tmp_path, line_ending):
    (tmp_path / "a.md").write_bytes(line_ending.join(["# Drinks", "", "- tea", "- milk"]).encode())
    assert search_web(tmp_path, sentences=1)("tea") == "[Drinks] - tea - milk"


def read_sentences(directory):
    return [sentence for passage in split_passages(read_pages(directory)) for sentence in passage.sentences]


def make_run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def make_paragraph(content, style="Normal"):
    runs = content if content.startswith("<") else make_run(content)
    return f'<w:p><w:pPr><w:pStyle w:val="{style}"/></w:pPr>{runs}</w:p>'


def make_row(*cells):
    """A table row. Each cell is its text, or its XML."""
    contents = [cell if cell.startswith("<") else make_paragraph(cell) for cell in cells]
    return f"<w:tr>{''.join(f'<w:tc>{content}</w:tc>' for content in contents)}</w:tr>"


def make_table(*rows):
    return f"<w:tbl>{''.join(rows)}</w:tbl>"


def make_control(content):
    return f"<w:sdt><w:sdtPr/><w:sdtContent>{content}</w:sdtContent></w:sdt>"


def write_word(path, *blocks):
    document = docx.Document()
    document.styles.add_style("Staff", docx.enum.style.WD_STYLE_TYPE.CHARACTER).font.hidden = True
    document.styles.add_style("Draft", docx.enum.style.WD_STYLE_TYPE.PARAGRAPH).font.hidden = True
    document.styles.add_style("Memo", docx.enum.style.WD_STYLE_TYPE.PARAGRAPH).base_style = document.styles["Draft"]
    document.element.body[:0] = list(parse_xml(f"<w:body {nsdecls('w')}>{''.join(blocks)}</w:body>"))
    document.save(path)


@pytest.mark.parametrize(
    "content, expected",
    [
        (f"<w:ins>{make_run('not ')}</w:ins>", "not "),
        (f"<w:moveTo>{make_run('절대 ')}</w:moveTo>", "절대 "),
        (make_control(f"<w:ins>{make_run('not ')}</w:ins>"), "not "),
        (f"<w:hyperlink><w:smartTag>{make_run('not ')}</w:smartTag></w:hyperlink>", "not "),
        (f"<w:r><w:instrText>REF a</w:instrText></w:r><w:fldSimple>{make_run('not ')}</w:fldSimple>", "not "),
        (make_run("not ", '<w:rStyle w:val="Staff"/><w:vanish w:val="0"/>'), "not "),
        (make_run("not ", "<w:rPrChange><w:rPr><w:strike/></w:rPr></w:rPrChange>"), "not "),
        (make_run("~~not~~ &lt;!-- x --&gt; "), "~~not~~ <!-- x --> "),
        ("<w:del><w:r><w:delText>not</w:delText></w:r></w:del>", ""),
        (f"<w:moveFrom>{make_run('not ')}</w:moveFrom>", ""),
        (make_run("직원 코드 4471", "<w:vanish/>"), ""),
        (make_run("4471", '<w:rStyle w:val="Staff"/>'), ""),
        (make_run("10 euros", "<w:strike/>"), ""),
        (f"<w:ins>{make_run('1만원', '<w:dstrike/>')}</w:ins>", ""),
    ],
)
def test_word_text_is_read_as_word_shows_it(tmp_path, content, expected):
    paragraph = make_paragraph(make_run("Helmets are ") + content + make_run("refundable."))
    write_word(tmp_path / "a.docx", paragraph, make_paragraph("Code 4471.", "Memo"))
    assert read_sentences(tmp_path) == [f"Helmets are {expected}refundable."]


HEADER = make_row("Bike", "Day", "Week")
CARGO = make_row("Cargo", "38", "190")
CARGO_TEXT = "Bike: Cargo | Day: 38 | Week: 190"
TITLE_CELL = '<w:tcPr><w:gridSpan w:val="3"/></w:tcPr>' + make_paragraph("요금표")


@pytest.mark.parametrize(
    "blocks, expected",
    [
        ([make_paragraph("Delivery", "Heading2"), make_paragraph("It is free.")], ["Delivery: It is free."]),
        (
            [make_paragraph(make_run("배송", "<w:b/>")), make_paragraph("무료다."), make_paragraph("빠르다.")],
            ["배송: 무료다.", "배송: 빠르다."],
        ),
        ([make_paragraph("배송 되나요?", "ListNumber"), make_paragraph("됩니다.")], ["- 배송 되나요? 됩니다."]),
        (
            [make_paragraph(*each) for each in [("Not covered:",), ("Parts", "ListBullet"), ("tyres", "ListBullet2")]],
            ["Not covered: - Parts: - tyres"],
        ),
        ([make_control(make_paragraph("Open daily."))], ["Open daily."]),
        (
            [
                make_paragraph(
                    f"{make_run('Hello.')}<w:r><w:txbxContent>{make_paragraph('Sale.')}</w:txbxContent></w:r>"
                )
            ],
            ["Hello.", "Sale."],
        ),
        ([make_table(HEADER, make_control(CARGO))], [CARGO_TEXT]),
        ([make_table(make_row(TITLE_CELL), HEADER, CARGO)], [f"요금표: {CARGO_TEXT}"]),
        ([make_table(make_row(make_table(HEADER, CARGO)))], [CARGO_TEXT]),
        ([make_table(make_row("Paris", make_table(HEADER, CARGO)))], [f"Paris | {CARGO_TEXT}"]),
        ([make_table(HEADER, "<w:tr><w:trPr><w:del/></w:trPr></w:tr>", CARGO)], [CARGO_TEXT]),
        (
            [make_table(HEADER, CARGO, make_row("<w:tcPr><w:vMerge/></w:tcPr>", "40", "200"))],
            [CARGO_TEXT, "Bike: Cargo | Day: 40 | Week: 200"],
        ),
        ([make_table(make_row("품목", "가격"), make_row("종", "3천원"))], ["품목 | 가격: 종 | 3천원"]),
        ([make_table(make_row("Soup", "€4"), make_row("Pie", "€7"))], ["Soup | €4", "Pie | €7"]),
    ],
)
def test_word_blocks_keep_their_context(tmp_path, blocks, expected):
    write_word(tmp_path / "a.docx", *blocks)
    assert read_sentences(tmp_path) == expected


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text, encoding="utf-8")


@pytest.mark.parametrize(
    "headings, expected",
    [
        ({"berlin/hours.md": "", "paris/hours.md": "", "paris/map.md": ""}, ["berlin/hours", "paris/hours", "map"]),
        ({"a/Hours.txt": "", "b/hours.md": "# Hours"}, ["a/Hours", "b/hours"]),
        ({"a/x/faq.md": "", "b/x/faq.md": "", "faq.md": ""}, ["a/x/faq", "b/x/faq", "faq"]),
        ({"berlin.md": "# Hours", "paris.md": "# Hours"}, ["berlin: Hours", "paris: Hours"]),
        ({"a/index.md": "# Fees", "b/index.md": "# Prices"}, ["a/index: Fees", "b/index: Prices"]),
        ({"부산/영업시간.md": "", "서울/영업시간.md": ""}, ["부산/영업시간", "서울/영업시간"]),
        ({"a.md": "# Fees <!-- draft --> ~~2024~~"}, ["Fees"]),
        ({"a.md": "---\nowner: Kim\n---\n# Fees"}, ["Fees"]),
    ],
)
def test_a_title_identifies_its_document(tmp_path, headings, expected):
    write_files(tmp_path, {name: f"{heading}\nOpen daily." for name, heading in headings.items()})
    assert [page["title"] for page in read_pages(tmp_path)] == expected


def test_a_query_can_name_the_directory(tmp_path):
    write_files(tmp_path, {"berlin/hours.md": "We open at nine.", "paris/hours.md": "We open at ten."})
    assert search_web(tmp_path, sentences=1)("When do you open in Paris?") == "[paris/hours] We open at ten."


def test_linked_directories_are_read_once(tmp_path):
    write_files(tmp_path, {"docs/own/a.md": "Own.", "shared/b.md": "Shared.", "private.md": "Private."})
    links = {"docs/linked": "shared", "shared/back": "docs", "docs/alias": "docs/own", "docs/up": "."}
    for link, target in (links | {"docs/cycle": "docs/cycle"}).items():
        try:
            (tmp_path / link).symlink_to(tmp_path / target, target_is_directory=True)
        except OSError:
            pytest.skip("This account cannot create symbolic links.")
    assert read_sentences(tmp_path / "docs") == ["Shared.", "Own."]


def write_mixed_pdf(path, page_kinds):
    """A PDF with a page for each kind: text, blank, scan, stamped (a scan with a footer), or logo (a small image)."""
    writer = pypdf.PdfWriter()
    for kind in page_kinds:
        if kind == "scan":
            Image.new("L", (60, 80)).save(path)
        else:
            fig, ax = figure()
            ax.set_visible(False)
            if kind in ("stamped", "logo"):
                size = 1 if kind == "stamped" else 0.1
                fig.add_axes((0, 0, size, size), xticks=[], yticks=[]).imshow([[0, 1]], aspect="auto")
            fig.text(0.1, 0.5, {"text": "Dogs are welcome.", "stamped": "Page 2."}.get(kind, ""))
            fig.savefig(path, format="pdf")
        writer.append(path)
    writer.write(path)


@pytest.mark.parametrize("page_kinds", ["text scan scan", "scan text", "text stamped", "stamped"])
def test_a_pdf_with_a_scanned_page_is_refused_by_name(tmp_path, page_kinds):
    write_mixed_pdf(tmp_path / "규정.pdf", page_kinds.split())
    with pytest.raises(ValueError, match="규정.pdf"):
        search_web(tmp_path)


@pytest.mark.parametrize("page_kinds", ["text blank", "text logo", "stamped text"])
def test_a_blank_page_a_logo_or_a_cover_picture_is_not_a_scan(tmp_path, page_kinds):
    write_mixed_pdf(tmp_path / "Rules.pdf", page_kinds.split())
    assert search_web(tmp_path, sentences=1)("dogs") == "[Rules] Dogs are welcome."
