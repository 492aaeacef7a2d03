"""Find the sentences that best match a query: first the best passages, then the best sentences in those."""

import math
import re
import threading
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache

import bm25s
import Stemmer
from bm25s.stopwords import STOPWORDS_EN

from course_lib.agent.pages import split_passages

QUESTION_WORDS = "what which who whom whose when where why how do does did s were has have had"
STOPWORDS = {*STOPWORDS_EN, *QUESTION_WORDS.split()}
TERM = re.compile(r"([가-힣ぁ-ヿ一-鿿]+)|([^\W_가-힣ぁ-ヿ一-鿿]+)")  # a sequence of CJK characters, or another word
CANDIDATE_COUNT = 5  # the number of passages whose sentences are scored
TITLE_WEIGHT = 3  # the weight of a term in the title, relative to one in the text
PASSAGE_WEIGHT = 1.5  # the weight of a passage's score in the score of each of its sentences
_stemmer, _stemmer_lock = Stemmer.Stemmer("english"), threading.Lock()


@lru_cache(maxsize=100_000)
def _stem_word(word: str) -> str:
    unaccented = "".join(char for char in unicodedata.normalize("NFKD", word) if not unicodedata.combining(char))
    with _stemmer_lock:
        return _stemmer.stemWord(unaccented)


def extract_terms(text: str) -> list[str]:
    """The index terms of `text`: word stems, so that "ferries" matches "ferry", and character bigrams for Korean.

    Korean attaches particles to its words ("등대는", "등대의"), so whole words seldom match.
    """
    terms = []
    for cjk_text, word in TERM.findall(unicodedata.normalize("NFKC", text).casefold()):
        if cjk_text:
            terms += [cjk_text[0], *(cjk_text[start : start + 2] for start in range(len(cjk_text) - 1))]
        elif word not in STOPWORDS:
            terms.append(_stem_word(word))
    return terms


@dataclass(frozen=True)
class Hit:
    """A matching sentence, and the title of its page."""

    title: str
    sentence: str

    def __str__(self) -> str:
        return f"[{self.title}] {self.sentence}"


class Index:
    """A BM25 index, which scores a text by the rare terms that it shares with the query."""

    def __init__(self, pages: Iterable[Mapping[str, str]]) -> None:
        self.passages = list(split_passages(pages))
        texts = ((passage.title, " ".join(passage.sentences)) for passage in self.passages)
        documents = [extract_terms(title) * TITLE_WEIGHT + extract_terms(text) for title, text in texts]
        if not any(documents):
            raise ValueError("`pages` contains no words, so there is nothing to search.")
        self.document_frequency = Counter(term for document in documents for term in set(document))
        self.bm25 = bm25s.BM25(k1=0.9)
        self.bm25.index(documents, show_progress=False)

    def search(self, query: str, count: int = 3, close: float = 0.0) -> list[Hit]:
        """Up to `count` sentences, best first, omitting any that score under `close` times the best."""
        terms = [term for term in dict.fromkeys(extract_terms(query)) if term in self.document_frequency]
        if not terms:
            return []
        idf = {term: math.log(1 + len(self.passages) / self.document_frequency[term]) for term in terms}
        passage_scores = self.bm25.get_scores(terms)
        matching = passage_scores.nonzero()[0]
        scored = []
        for index in matching[(-passage_scores[matching]).argsort(kind="stable")[:CANDIDATE_COUNT]]:
            passage = self.passages[index]
            for sentence in passage.sentences:
                sentence_terms = extract_terms(f"{passage.title} {sentence}")  # "It opened in 1931" refers to the title
                sentence_score = sum(idf[term] for term in terms if term in sentence_terms)
                score = PASSAGE_WEIGHT * float(passage_scores[index]) + sentence_score
                scored.append((round(score, 3), Hit(passage.title, sentence)))  # rounding makes ties reproducible
        scored.sort(key=lambda pair: -pair[0])
        # Each page whose title is in the query contributes its best sentence, so that two subjects can be compared.
        best_by_title = {hit.title: hit for _, hit in reversed(scored)}
        title_hits = [hit for _, hit in scored if hit is best_by_title[hit.title] and _contains_title(terms, hit.title)]
        top_hits = [hit for score, hit in scored if score >= close * scored[0][0]]
        return list(dict.fromkeys([top_hits[0], *title_hits, *top_hits]))[:count]


def _contains_title(query_terms: list[str], title: str) -> bool:
    title_terms = extract_terms(title)
    return bool(title_terms) and set(title_terms) <= set(query_terms)
