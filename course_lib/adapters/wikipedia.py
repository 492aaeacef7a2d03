"""An HTTP client for search in the MediaWiki Action API."""

import re
import threading
import time
import unicodedata
from contextlib import suppress
from email.utils import parsedate_to_datetime
from importlib.metadata import version
from typing import Any

MAX_QUERY_LENGTH = 300  # characters; the API rejects a longer query
MAX_ATTEMPTS = 3
MIN_DELAY, MAX_DELAY = 5, 30  # seconds
# An error code with one of these terms describes the state of the server, so the same request can succeed later.
TRANSIENT_ERROR = re.compile(r"maxlag|ratelimit|readonly|internal|backend|busy|unavailable|timeout|timed-?out")
SEARCH_SYNTAX = re.compile(r'[?*"~:!\\]|&&|\|\|')
BOOLEAN_OPERATOR = re.compile(r"\b(AND|OR|NOT)\b")
# One request both searches and fetches the introductions of the best three articles, as plain text.
REQUEST_PARAMETERS = {
    "action": "query",
    "format": "json",
    "formatversion": "2",
    "generator": "search",
    "gsrlimit": "3",
    "gsrqdprofile": "perfield_builder_relaxed",  # otherwise an article must contain every word of the query
    "prop": "extracts",
    "exintro": "1",
    "explaintext": "1",
    "maxlag": "5",  # the server rejects the request when its replication lag is over 5 seconds
}


class WikipediaError(Exception):
    """A search failed. The message states the cause."""


class WikipediaClient:
    """Sends one request at a time, and retries transient errors after the delay that the server asks for.

    WikipediaClient("you@example.org").search_articles("lighthouse")  # [{"title": ..., "text": ...}, ...]
    """

    def __init__(self, contact: str, language: str = "en", timeout: float = 10, url: str | None = None) -> None:
        if not (contact.isascii() and contact.isprintable() and re.search(r"\S@\S|https?://\S", contact)):
            raise ValueError(f"`contact` must be your email address or web page, as Wikimedia requires: {contact!r}.")
        if not re.fullmatch(r"[a-z]{2,3}(-[a-z]+)*|simple", language):
            raise ValueError(f'`language` must be a Wikipedia language code, such as "en" or "ko", not {language!r}.')
        if timeout <= 0:
            raise ValueError(f"`timeout` must be above 0 seconds, not {timeout}.")
        self.url, self.timeout = url or f"https://{language}.wikipedia.org/w/api.php", timeout
        self.user_agent = f"agent-course/{version('agent-course')} ({contact.strip()}) httpx2/{version('httpx2')}"
        self.lock, self.next_request_time = threading.Lock(), 0.0

    def search_articles(self, query: str) -> list[dict[str, str]]:
        """The title and introduction of each matching article, best first. Raises `WikipediaError`."""
        query = _remove_search_syntax(query)
        if not 0 < len(query) <= MAX_QUERY_LENGTH:
            raise WikipediaError(
                f"`query` must be a question or a few words, in at most {MAX_QUERY_LENGTH} characters."
            )
        with self.lock:
            pages = self._send_with_retries(query).get("query", {}).get("pages", [])  # no match means no "query" key
        pages.sort(key=lambda page: page.get("index", 0))
        return [{"title": page["title"], "text": page["extract"]} for page in pages if page.get("extract", "").strip()]

    def _send_with_retries(self, query: str) -> dict[str, Any]:
        import httpx2

        parameters, headers = REQUEST_PARAMETERS | {"gsrsearch": query}, {"User-Agent": self.user_agent}
        for _ in range(MAX_ATTEMPTS):
            if (delay := self.next_request_time - time.monotonic()) > MAX_DELAY:
                break
            time.sleep(max(delay, 0))
            try:
                response = httpx2.get(
                    self.url, params=parameters, headers=headers, timeout=self.timeout, follow_redirects=True
                )
            except httpx2.HTTPError as error:
                raise WikipediaError(f"Wikipedia could not be reached ({type(error).__name__}).") from None
            if (body := _parse_response(response)) is not None:
                return body
            self.next_request_time = time.monotonic() + max(_parse_retry_after(response), MIN_DELAY)
        raise WikipediaError("Wikipedia is busy or temporarily unavailable. Try again later.")


def _remove_search_syntax(query: str) -> str:
    """`query` as plain words. A leading "-" excludes a word, and AND, OR and NOT are operators in upper case only."""
    words = SEARCH_SYNTAX.sub(" ", unicodedata.normalize("NFC", query)).split()
    text = " ".join(filter(None, (word.lstrip("-+") for word in words)))
    return BOOLEAN_OPERATOR.sub(lambda match: match[0].lower(), text)


def _parse_response(response: Any) -> dict[str, Any] | None:
    """The JSON body, or None after a transient error. The API sends most errors with status 200."""
    if response.status_code in (408, 429) or response.is_server_error:
        return None
    if response.status_code != 200:
        raise WikipediaError(f"Wikipedia rejected the request with status {response.status_code}.")
    body = None
    with suppress(ValueError):
        body = response.json()
    if not isinstance(body, dict):
        raise WikipediaError("The response is not a JSON object. A proxy or firewall may be blocking Wikipedia.")
    error = body.get("error")
    if error and not TRANSIENT_ERROR.search(str(error.get("code"))):
        raise WikipediaError(f"Wikipedia reported the error {error.get('code')}: {error.get('info')}")
    return None if error else body


def _parse_retry_after(response: Any) -> float:
    """The delay in seconds from the Retry-After header, which is a number, a date or absent."""
    value = response.headers.get("Retry-After", "")
    with suppress(ValueError):
        return int(value) if value.isdecimal() else parsedate_to_datetime(value).timestamp() - time.time()
    return 0
