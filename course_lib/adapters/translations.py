"""The language of hints, check messages and widget labels. The translations are gettext files in locale/."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path

LOCALE_DIRECTORY = Path(__file__).parents[1] / "locale"
# A kernel starts in its notebook's directory, and an edition's directories are named for its language: notebooks/ko/.
_language = ContextVar("language", default=os.environ.get("COURSE_LANG") or Path.cwd().name)


def translate(message: str) -> str:
    """A message in the learner's language. It is not collected for translators; for that, call it as `_`."""
    return load_translations(_language.get()).get(message, message)


def _(message: str) -> str:
    """Translate a string literal, and mark it for translators: _("Hint {number}").format(number=2)."""
    return translate(message)


@contextmanager
def use_language(language: str) -> Iterator[None]:
    """Translate into `language` inside the block."""
    token = _language.set(language)
    try:
        yield
    finally:
        _language.reset(token)


def list_languages() -> list[str]:
    """The available languages besides English: `["ko"]`."""
    return sorted(directory.name for directory in LOCALE_DIRECTORY.iterdir() if directory.is_dir())


@cache
def load_translations(language: str) -> dict[str, str]:
    """A language's finished translations, by their English text. An unknown language has none.

    load_translations("ko")["Question"]  # "질문"
    """
    if language not in list_languages():
        return {}
    from babel.messages.pofile import read_po

    translations: dict[str, str] = {}
    for path in sorted((LOCALE_DIRECTORY / language).glob("*.po")):
        with path.open("rb") as file:
            translations |= {str(each.id): str(each.string) for each in read_po(file) if each.string and not each.fuzzy}
    return translations
