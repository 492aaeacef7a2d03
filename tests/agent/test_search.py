"""SearchWeb, and the pages that it reads."""

import json
import random
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from course_lib import ToolError, search_web
from course_lib.agent.index import Index
from course_lib.agent.pages import MAX_SENTENCE_LENGTH, read_pages, split_sentences
from course_lib.agent.search import MAX_QUERY_LENGTH, NO_MATCH

KOREAN = "등대는 1931년에 세워졌다. 높이는 42미터이고, 섬의 북쪽 끝에서 배를 안내한다."
FRENCH = "The café by the harbour serves crème brûlée. It costs €7 – and it’s worth it."
PAGES = [
    {"title": "Ferry", "text": "The ferry leaves at nine. A ticket costs 12 crowns. Dogs travel free."},
    {"title": "Harbour Café", "text": FRENCH},
    {"title": "북쪽 등대", "text": KOREAN},
    {"title": "시장", "text": "시장은 토요일마다 열린다."},
]


def decompose_text(text):
    return unicodedata.normalize("NFD", text)


@pytest.fixture(scope="module")
def search():
    return search_web(PAGES)


@pytest.mark.parametrize(
    "query, expected",
    [
        ("What do tickets cost on the FERRIES?", "[Ferry] A ticket costs 12 crowns."),
        ("creme brulee", "[Harbour Café] The café by the harbour serves crème brûlée."),
        ("등대의 높이가 얼마인가요?", "[북쪽 등대] 높이는 42미터"),
        (decompose_text("등대의 높이가 얼마인가요?"), "[북쪽 등대] 높이는 42미터"),
        ("１９３１", "[북쪽 등대] 등대는 1931년에"),
    ],
)
def test_the_best_sentence_comes_first_under_its_title(search, query, expected):
    assert search(query=query).startswith(expected)


def test_decomposed_pages_read_like_composed_ones(search):
    decomposed = search_web([{key: decompose_text(value) for key, value in page.items()} for page in PAGES])
    assert decomposed(query="등대 높이") == search(query="등대 높이")


@pytest.mark.parametrize("query", ["zeppelin", "what is the", "?!", "\ud83d"], ids=ascii)
def test_a_query_without_a_match_returns_no_sentence(search, query):
    assert search(query=query) == NO_MATCH


@pytest.mark.parametrize("query", ["", " \n"], ids=len)
def test_an_empty_query_is_rejected(search, query):
    with pytest.raises(ToolError, match="query"):
        search(query=query)


@pytest.mark.parametrize("length", [MAX_QUERY_LENGTH + 1, 1_000_000])
def test_the_error_for_a_long_query_states_the_limit(search, length):
    assert search(query="x" * MAX_QUERY_LENGTH) == NO_MATCH
    with pytest.raises(ToolError, match=f"{MAX_QUERY_LENGTH:,}"):
        search(query="x" * length)


BASE64 = "iVBORw0KGgo+AAAANSUhEUg/" * 1000


@pytest.mark.parametrize(
    "markup",
    [
        f"![floor plan](data:image/png;base64,{BASE64 * 420}==)",  # 10 MB
        f'![](data:image/jpeg;base64,{BASE64} "Plan")',
        f'<img alt="plan" src="data:image/gif;base64,{BASE64}">',
        f"[image1]: <data:image/png;base64,{BASE64}>",
        f"[menu](DATA:application/pdf;name=menu.pdf;base64,{BASE64})",
        "![plan](data:image/png;base64," + "\n".join([BASE64[:72]] * 300) + ")",
        "![plan](data:image/svg+xml," + "%3Cpath%20d%3D%22M0%22%2F%3E" * 500 + ")",
    ],
    ids=lambda markup: markup[:30],
)
def test_an_embedded_file_is_not_indexed(tmp_path, markup):
    text = f"The shop opens at nine.\n\n{markup}\n\nParking is free."
    (tmp_path / "shop.md").write_text(text, encoding="utf-8")
    for pages in (read_pages(tmp_path), [{"title": "shop", "text": text}]):
        (passage,) = Index(pages).passages
        assert (passage.sentences[0], passage.sentences[-1]) == ("The shop opens at nine.", "Parking is free.")
        assert len("".join(passage.sentences)) < 80


def test_text_that_resembles_a_data_uri_is_indexed():
    text = "See metadata:yes/no,maybe and the data: 1/2, or ![plan](plan.png)."
    assert search_web([{"title": "Notes", "text": text}])("maybe") == f"[Notes] {text}"


def test_sentences_limits_the_result():
    assert [len(search_web(PAGES, sentences=n, close=0)("ferry").splitlines()) for n in (1, 2)] == [1, 2]


@pytest.mark.parametrize(
    "filler", ["Gulls circle. " * 10_000, "gulls " * 20_000, "x" * 100_000, " \n" * 50_000], ids=len
)
def test_a_huge_page_gives_a_short_result(filler):
    result = search_web([{"title": "Log", "text": f"{filler} The password is swordfish. {filler}"}])("swordfish")
    assert "swordfish" in result and len(result) < 4 * MAX_SENTENCE_LENGTH


@pytest.mark.parametrize(
    "pages, expected",
    [
        ([], "pages"),
        ([{"title": "Empty", "text": " "}], "pages"),
        (["just text"], "Page 1"),
        ([PAGES[0], {"title": "No text"}], "Page 2"),
        ([{"title": "Gap", "text": float("nan")}], "Page 1"),
        ("missing-directory", "missing-directory"),
    ],
)
def test_the_error_names_the_invalid_page(pages, expected):
    with pytest.raises(ValueError, match=expected):
        search_web(pages)


@pytest.mark.parametrize(
    "text, encoding",
    [(KOREAN, name) for name in ("utf-8", "utf-8-sig", "utf-16", "cp949")] + [(FRENCH, "cp1252")],
    ids=lambda value: value[:9],
)
def test_a_file_reads_the_same_in_any_usual_encoding(tmp_path, text, encoding):
    (tmp_path / "page.md").write_bytes(f"# Title\r\n\r\n{text}\r\n".encode(encoding))
    assert read_pages(tmp_path) == [{"title": "Title", "text": text}]


def test_a_directory_is_read_recursively_without_hidden_files(tmp_path):
    files = {"a/b/Bus_times.TXT": "Buses run hourly.", f"{decompose_text('시장')}.md": "토요일에 연다.", "empty.md": ""}
    files |= dict.fromkeys([".ipynb_checkpoints/old.md", "._Bus.txt", "table.csv"], "Buses are stale.")
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text, encoding="utf-8")
    search = search_web(str(tmp_path), close=0)
    assert search("buses") == "[Bus times] Buses run hourly."
    assert search("시장") == "[시장] 토요일에 연다."


def test_a_directory_without_readable_documents_raises_value_error(tmp_path):
    with pytest.raises(ValueError, match=tmp_path.name):
        search_web(tmp_path)
    (tmp_path / "photo.txt").write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)))
    with pytest.raises(ValueError, match="photo.txt"):
        search_web(tmp_path)


@pytest.mark.parametrize(
    "sentence",
    [
        "Dr. J. Finch paid 3.5 crowns.",
        'She said "Go."',
        "Delivery costs approx. 15 euros.",
        "Delivery costs approx. €15 incl. VAT.",
        "Ask Prof. Kim in the Dept. Office.",
        "We ship to capitals, e.g. Berlin and Paris.",
        "It opens on Sept. 5 at 9 a.m. Berlin time.",
        "Open Mon. - Fri. 9 to 5.",
        "The fee is abt. USD 40 (see para. 3).",
        "Write to Smith Bros. (Leeds) or Acme Ltd. London.",
        "배송비는 approx. 3만원입니다.",
        "이 규정은 2024. 3. 15. 부터 시행한다.",
        "문의는 Tel. 02-123-4567로 하세요.",
        "담당자는 Dr. 김민수입니다.",
        "한빛 Univ. 도서관에서 받습니다.",
    ],
)
def test_a_sentence_does_not_end_at_an_abbreviation(sentence):
    assert split_sentences(f"등대다. {sentence} It is shut today.") == ["등대다.", sentence, "It is shut today."]


def search_text(text, query):
    """The best result for `query` on a page with `text`, without the title."""
    return search_web([{"title": "Shop", "text": text}, *PAGES], sentences=1)(query).removeprefix("[Shop] ")


@pytest.mark.parametrize(
    "text, expected",
    [
        ("## Do you deliver?\nYes, within 5 km.\n## Parking\nFree.", "Do you deliver? Yes, within 5 km."),
        ("## Do you deliver?\n\nYes.\n\nIt takes a day.", "Do you deliver? Yes. It takes a day."),
        ("Q: Do you deliver?\nA: Yes\nQ: Do you repair?\nA: No", "Q: Do you deliver? A: Yes"),
        ("Q1. Do you deliver? A1. Yes.\n\nQ2. Parking? A2. No.", "Q1. Do you deliver? A1. Yes."),
        ("**Q:** Do you deliver?\n\n**A:** Yes. It is free.", "Q: Do you deliver? A: Yes. It is free."),
        ("**Do you deliver?**\nYes.\n\n**Parking?**\nNo.", "Do you deliver? Yes."),
        ("Do you deliver?\n\nYes. It is free.\n\nWe shut at six.", "Do you deliver? Yes. It is free."),
        ("Welcome. Do you deliver? Yes. It is free. Parking? No.", "Do you deliver? Yes. It is free."),
        ("1. Do you deliver?\n\nYes.\n\n2. Parking?\n\nNo.", "1. Do you deliver? Yes."),
        ("Parking?\nNo\nDo you deliver?\nYes\nDo you repair?\nNo", "Do you deliver? Yes"),
        ("**We deliver**\nDaily. Ask us.", "We deliver: Daily."),
        ("Minutes\n2. We deliver. It starts in May.", "Minutes 2. We deliver. It starts in May."),
        ("- Do you deliver?\n  - Yes", "- Do you deliver? - Yes"),
        ("<details><summary>Do you deliver?</summary>\n\nYes.\n\n</details>", "Do you deliver? Yes."),
        ("Where we deliver\n---\nWithin 5 km. Ask us.", "Where we deliver: Within 5 km."),
        ("Where we deliver\n\nWithin 5 km.\n\nParking\n\nFree.", "Where we deliver Within 5 km."),
        ("## Berlin\n### Fees\nNone.\n### We deliver\nDaily.", "Berlin: We deliver: Daily."),
        ("## We deliver\n## Parking\nFree.", "We deliver"),
        ("## 배송이 되나요?\n네. 5km까지 갑니다.", "배송이 되나요? 네. 5km까지 갑니다."),
        ("질문: 배송 되나요\n답변: 됩니다\n질문: 주차 되나요\n답변: 안 됩니다", "질문: 배송 되나요 답변: 됩니다"),
        ("**배송 안내**\n\n이틀 걸립니다.\n\n**주차**\n\n무료입니다.", "배송 안내: 이틀 걸립니다."),
        ("제3조 (배송)\n\n이틀 걸린다.\n\n제4조 (주차)\n\n무료다.", "제3조 (배송) 이틀 걸린다."),
    ],
)
def test_an_answer_is_returned_with_its_question_or_heading(text, expected):
    assert search_text(text, "deliver 배송") == expected


@pytest.mark.parametrize(
    "text, expected",
    [
        ("The warranty does not cover:\n- tyres\n- chains", "The warranty does not cover: - tyres - chains"),
        ("Hello. No warranty on:\n\n* tyres\n\n* chains\n\nGoodbye.", "No warranty on: - tyres - chains"),
        ("These have no warranty.\n\n+ Tyres.\n+ Chains.", "These have no warranty. - Tyres. - Chains."),
        (
            "Warranty steps:\n3. Call. Then wait.\n4. Send chains.",
            "Warranty steps: 3. Call. Then wait. 4. Send chains.",
        ),
        ("No warranty:\n• tyres\n• chains", "No warranty: • tyres • chains"),
        ("No warranty:\na) tyres\nb) chains", "No warranty: a) tyres b) chains"),
        ("No warranty:\n\nTyres\n\nChains", "No warranty: Tyres Chains"),
        ("No warranty:\n- Parts\n  - tyres\n  - chains\n- Theft", "No warranty: - Parts: - tyres - chains - Theft"),
        ("## No warranty\n- tyres\n- chains\n## Other\n- bells", "No warranty: - tyres - chains"),
        ("<p>No warranty:</p><ul><li>tyres</li><li>chains</li></ul>", "No warranty: - tyres - chains"),
        ("다음은 보증하지 않습니다.\n- 타이어\n- 체인", "다음은 보증하지 않습니다. - 타이어 - 체인"),
        ("보증 제외 품목\n① 타이어\n② 체인", "보증 제외 품목 ① 타이어 ② 체인"),
        ("보증 제외:\n가. 타이어\n나. 체인", "보증 제외: 가. 타이어 나. 체인"),
    ],
)
def test_items_are_returned_with_their_lead_in(text, expected):
    assert search_text(text, "warranty 보증") == search_text(text, "chains 체인") == expected


def test_each_part_of_a_long_list_has_the_lead_in():
    result = search_text("Not covered:\n" + "".join(f"- part{index}\n" for index in range(1000)), "part777")
    assert result.startswith("Not covered: - part") and "part777" in result and len(result) < 2 * MAX_SENTENCE_LENGTH


@pytest.mark.parametrize(
    "text, expected",
    [
        (
            "| Bike | Day | Week |\n|-|-|-|\n| City | 17 | 80 |\n| Cargo | 38 | 190 |",
            "Bike: Cargo | Day: 38 | Week: 190",
        ),
        ("Bike\tDay\tWeek\nCity\t17\t80\nCargo\t38\t190", "Bike: Cargo | Day: 38 | Week: 190"),
        ("Bike | Week\n:-- | --:\nCity | 80\n**Cargo** | 190", "Bike: Cargo | Week: 190"),
        ("| | Day | Week |\n|-|-|-|\n| Cargo | | 190 |", "Cargo | Week: 190"),
        ("| Bike | Week |\n|-|-|\n| Cargo | ~~200~~ 190<br>euros |", "Bike: Cargo | Week: 190 euros"),
        ("| Bike | Week |\n|-|-|\n| Cargo | Ask. We vary. |", "Bike: Cargo | Week: Ask. We vary."),
        ("## Paris\nIn euros:\n\n| Bike | Week |\n|-|-|\n| Cargo | 9 |", "Paris: In euros: Bike: Cargo | Week: 9"),
        ("## How much?\n| Bike | Week |\n|-|-|\n| City | 8 |\n| Cargo | 9 |", "How much? Bike: Cargo | Week: 9"),
        ("| Bike | Day | Week |\n| City | 17 | 80 |\n| Cargo | 38 | 190 |", "Bike: Cargo | Day: 38 | Week: 190"),
        (
            "<table><tr><th rowspan=2>Bike</th><th colspan=2>Price</th></tr><tr><th>Day</th><th>Week</th></tr>"
            "<tr><td>Cargo</td><td>38</td><td>190</td></tr></table>",
            "Bike: Cargo | Price Day: 38 | Price Week: 190",
        ),
        (
            "| 종류 | 하루 | 주말 |\n|-|-|-|\n| 일반 | 1만원 | 2만원 |\n| 화물 | 3만원 | 5만원 |",
            "종류: 화물 | 하루: 3만원 | 주말: 5만원",
        ),
    ],
)
def test_a_table_row_is_returned_with_its_column_names(text, expected):
    assert search_text(text, "cargo week 화물 주말") == expected


@pytest.mark.parametrize(
    "markup",
    [
        "<!-- code 4471 -->",
        "\n\n<!--\n## Staff\n\nCode 4471.\n-->\n\n",
        "\n\n[//]: # (code 4471)\n\n",
        "~~4471 euros~~",
        "<del>4471</del>",
        "<S>4471</S>",
        "<span hidden>4471</span>",
        '\n\n<div style="display: none">\n\nCode 4471.\n\n</div>\n\n',
        "\n\n<script>code = 4471</script>\n\n",
        "<!-- 직원 코드 4471 -->",
        "~~4471원~~",
    ],
)
def test_hidden_markdown_is_not_indexed(markup):
    (passage,) = Index([{"title": "Shop", "text": f"It costs {markup} 15 euros."}]).passages
    assert " ".join(passage.sentences).replace(":", "") == "It costs 15 euros."


@pytest.mark.parametrize(
    "text",
    [
        "Press <Enter> if a<b and c>d.",
        "The box is 2*3*4 cm.",
        "[전화]: 02-123-4567",
        "Use the <table> or <script> tag at <time>.",
        r"Open \\server\share_one\__files__.",
        "Book at [our site](https://example.org/?a=1&copy=2).",
        "영업은 9~12시, 13~18시입니다.",
    ],
)
def test_plain_text_that_resembles_markup_is_unchanged(text):
    assert Index([{"title": "Shop", "text": text}]).passages[0].sentences == (text,)


@given(
    st.lists(st.sampled_from([*"\n\n |:?.", "- ", "## ", "Q: ", "|-|-|", "<table>", "<tr>", "<td>", "<li>", "word"]))
)
def test_any_nesting_of_blocks_keeps_the_text(parts):
    (passage,) = Index([{"title": "Shop", "text": f"{''.join(parts)}\n\nLast."}]).passages
    assert "Last." in passage.sentences[-1]


@given(st.text(alphabet='aB1등.!?" \n-#。', max_size=80))
def test_sentence_splitting_loses_no_text(text):
    assert "".join("".join(split_sentences(text)).split()) == "".join(text.split())


def test_threads_get_the_same_results(search):
    queries = [f"ferry tickets word{number}s" for number in range(100)]
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(search, queries)) == {search("ferry tickets")}


def test_the_course_pages_answer_in_both_languages():
    search = search_web()
    assert "Odile Varnock" in search("Who is the mayor of Tessermouth?")
    korean = [page["title"] for page in read_pages() if any("가" <= char <= "힣" for char in page["title"])]
    assert len(korean) >= 15
    assert [title for title in korean if f"[{title}]" not in search(title)] == []


def measure_top_three_recall(pages, questions):
    """The share of (question, its passage's text) for which a sentence of that passage is among the top three."""
    index = Index(pages)
    result = [
        {hit.sentence for hit in index.search(question, 3)} & set(split_sentences(text)) for question, text in questions
    ]
    return sum(map(bool, result)) / len(result)


@pytest.mark.data
def test_recall_on_squad(data_dir):
    passages, questions = (
        [json.loads(line) for line in (data_dir / "squad" / f"{name}.jsonl").read_bytes().splitlines()]
        for name in ("passages", "questions")
    )
    texts = {passage["id"]: passage["text"] for passage in passages}
    sample = [(row["question"], texts[row["passage_id"]]) for row in random.Random(0).sample(questions, 500)]
    assert measure_top_three_recall(passages, sample) >= 0.85


@pytest.mark.data
def test_recall_on_tydiqa_korean(data_dir):
    articles = json.loads((data_dir / "tydiqa_ko" / "korean_tydiqa_dev.json").read_bytes())["data"]
    paragraphs = [(article["title"], paragraph) for article in articles for paragraph in article["paragraphs"]]
    pages = {each["context"]: {"title": title, "text": each["context"]} for title, each in paragraphs}
    questions = [(row["question"], each["context"]) for _, each in paragraphs for row in each["qas"]]
    assert measure_top_three_recall(list(pages.values()), questions) >= 0.85
