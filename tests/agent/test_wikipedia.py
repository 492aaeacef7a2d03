"""The Wikipedia tool against a mock server on loopback. No test calls the real Wikipedia."""

import json
import re
import threading
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import httpx2
import pytest

from course_lib import ToolError, calculator, search_web, search_wikipedia
from course_lib.adapters import wikipedia
from course_lib.agent.examples import examples_for
from course_lib.agent.search import NO_MATCH

CONTACT = "learner@example.org"


def make_search_response(*pages):
    """A reply with these (title, extract) pairs, best first. As in the API, the order is in `index` alone."""
    entries = [
        {"ns": 0, "title": title, "index": index, "extract": text} for index, (title, text) in enumerate(pages, 1)
    ]
    return 200, {"batchcomplete": True, "query": {"pages": entries[::-1]}}, {}


def make_error_response(code, **headers):
    return 200, {"error": {"code": code, "info": "Scripted."}}, headers


TOWER = make_search_response(
    ("Orla Tower", "Orla Tower is a mast in Penwick.\nIt is 212 metres tall. " + "Gulls nest there. " * 200),
    ("Penwick", "Penwick is a town."),
    ("Stub", ""),
)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        wiki = self.server
        wiki.requests.append(dict(parse_qsl(urlsplit(self.path).query)) | {"agent": self.headers["User-Agent"]})
        reply = wiki.replies.pop(0) if len(wiki.replies) > 1 else wiki.replies[0]
        status, body, headers = reply() if callable(reply) else reply
        if status:
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name.replace("_", "-"), value)
            self.end_headers()
            self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

    def log_message(self, *values):
        pass


@pytest.fixture
def wiki(monkeypatch):
    """The mock server sends `replies` in order, and repeats the last. The client's clock advances only in sleep()."""
    delays = []
    clock = SimpleNamespace(sleep=lambda s: s and delays.append(s), monotonic=lambda: sum(delays), time=lambda: 1000)
    monkeypatch.setattr(wikipedia, "time", clock)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.replies, server.requests, server.delays = [TOWER], [], delays
        server.url = f"http://127.0.0.1:{server.server_port}/w/api.php"
        server.search = search_wikipedia(CONTACT, url=server.url)
        threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
        yield server
        server.shutdown()


def test_one_request_with_a_user_agent_gives_a_few_sentences(wiki):
    lines = wiki.search("How tall is Orla Tower?").splitlines()
    assert lines[0] == "[Orla Tower] It is 212 metres tall." and len(lines) <= 3
    (request,) = wiki.requests
    assert re.fullmatch(rf"agent-course/[\w.]+ \({CONTACT}\) httpx2/[\w.]+", request["agent"])
    expected = {"gsrsearch": "How tall is Orla Tower", "maxlag": "5", "formatversion": "2", "explaintext": "1"}
    assert expected.items() <= request.items()


def test_the_course_examples_apply(wiki):
    assert examples_for([wiki.search, calculator]) == examples_for([search_web(), calculator])


def test_korean_is_sent_composed_and_search_syntax_is_not_sent(wiki):
    wiki.replies = [make_search_response(("물별탑", "물별탑은 항구에 있다. 높이는 212미터이다."))]
    assert "212미터" in wiki.search(unicodedata.normalize("NFD", "물별탑 높이"))
    wiki.search('intitle:"C++" -x well-known&action=edit*')
    assert [request["gsrsearch"] for request in wiki.requests] == [
        "물별탑 높이",
        "intitle C++ x well-known&action=edit",
    ]
    assert wiki.requests[1]["action"] == "query"


@pytest.mark.parametrize(
    "query, expected",
    [
        ("salt AND pepper", "salt and pepper"),
        ("Portland, OR", "Portland, or"),
        ("NOT gate", "not gate"),
        ("TO BE OR NOT TO BE?", "TO BE or not TO BE"),
        ('(cats)OR(dogs) "AND"', "(cats)or(dogs) and"),
        ("cats && dogs || mice", "cats dogs mice"),
        ('"-273 degrees" +cold', "273 degrees cold"),
        ("NOTRE DAME, ANDORRA, OREGON", "NOTRE DAME, ANDORRA, OREGON"),
    ],
)
def test_no_word_acts_as_a_search_operator(wiki, query, expected):
    wiki.search(query)
    assert wiki.requests[0]["gsrsearch"] == expected


def test_language_selects_the_url(wiki, monkeypatch):
    urls, get = [], httpx2.get
    monkeypatch.setattr(httpx2, "get", lambda url, **options: urls.append(url) or get(wiki.url, **options))
    search_wikipedia(CONTACT, language="ko")("tower")
    assert urls == ["https://ko.wikipedia.org/w/api.php"]


def test_an_article_found_under_another_name_gives_its_first_sentence(wiki):
    assert wiki.search("Beanpole") == "[Orla Tower] Orla Tower is a mast in Penwick."


@pytest.mark.parametrize(
    "reply", [(200, {"batchcomplete": True}, {}), make_search_response(), make_search_response(("Stub", " "))]
)
def test_no_match_is_a_result_and_not_an_error(wiki, reply):
    wiki.replies = [reply]
    assert wiki.search("zzz") == NO_MATCH


@pytest.mark.parametrize(
    ("response", "delay"),
    [
        ((429, "Too many requests", {"Retry-After": "11"}), 11),
        ((429, "", {"Retry-After": formatdate(1020, usegmt=True)}), 20),
        ((429, "", {"Retry-After": "soon"}), 5),
        ((503, "<html>", {}), 5),
        (make_error_response("maxlag", Retry_After="7"), 7),
        (make_error_response("ratelimited"), 5),
        *[((status, "<html>", {}), 5) for status in (408, 500, 502, 504)],
        (make_error_response("cirrussearch-backend-error"), 5),
        (make_error_response("cirrussearch-too-busy-error"), 5),
        (make_error_response("internal_api_error_DBQueryError"), 5),
        (make_error_response("readonly"), 5),
    ],
)
def test_a_transient_error_is_retried_after_the_requested_delay(wiki, response, delay):
    wiki.replies = [response, TOWER]
    assert "212 metres" in wiki.search("tall")
    assert (wiki.delays, len(wiki.requests)) == ([delay], 2)


def test_there_are_at_most_three_attempts(wiki):
    wiki.replies = [make_error_response("maxlag")]
    with pytest.raises(ToolError):
        wiki.search("tall")
    assert (wiki.delays, len(wiki.requests)) == ([5, 5], 3)


def test_a_long_delay_fails_immediately_and_applies_to_later_calls(wiki):
    wiki.replies = [(429, "", {"Retry-After": "600"}), TOWER]
    for _ in range(2):
        with pytest.raises(ToolError):
            wiki.search("tall")
    assert (wiki.delays, len(wiki.requests)) == ([], 1)
    wiki.delays.append(600)
    assert "212 metres" in wiki.search("tall")


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (make_error_response("badvalue"), "badvalue"),
        ((403, "Set a user agent", {}), "403"),
        ((200, "<html>Sign in to the hotel's wifi</html>", {}), "JSON"),
        ((None, "", {}), "RemoteProtocolError"),
    ],
)
def test_other_failures_are_reported_and_not_retried(wiki, reply, expected):
    wiki.replies = [reply]
    with pytest.raises(ToolError, match=expected):
        wiki.search("tall")
    assert len(wiki.requests) == 1


def test_an_unresponsive_server_times_out(wiki):
    finished = threading.Event()
    wiki.replies = [lambda: finished.wait(10) and (None, "", {})]
    with pytest.raises(ToolError, match="Timeout"):
        search_wikipedia(CONTACT, url=wiki.url, timeout=0.05)("tall")
    finished.set()


def test_requests_are_serialized_across_threads(wiki):
    barrier = threading.Barrier(2)

    def build_response():
        try:
            barrier.wait(0.3)
        except threading.BrokenBarrierError:
            return TOWER
        return make_error_response("concurrent-requests")

    wiki.replies = [build_response]
    with ThreadPoolExecutor(2) as pool:
        assert all("212 metres" in result for result in pool.map(wiki.search, ["tall", "tall"]))


@pytest.mark.parametrize("query", ["", " ?* ", "x" * 301])
def test_an_empty_or_long_query_is_refused_without_a_request(wiki, query):
    with pytest.raises(ToolError, match="300"):
        wiki.search(query)
    assert not wiki.requests


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, "contact"),
        ({"contact": "ko"}, "contact"),
        ({"contact": "a@example.org\nb"}, "contact"),
        ({"contact": CONTACT, "language": "Korean"}, "language"),
        ({"contact": CONTACT, "language": "en.wikipedia.org/"}, "language"),
        ({"contact": CONTACT, "sentences": 0}, "sentences"),
        ({"contact": CONTACT, "timeout": 0}, "timeout"),
    ],
)
def test_invalid_settings_raise_value_error(settings, expected):
    with pytest.raises(ValueError, match=expected):
        search_wikipedia(**settings)
