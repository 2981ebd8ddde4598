"""Translation of formatted worker, report and guideline messages, by matching them with their templates."""

import re
from collections.abc import Mapping
from functools import cache, lru_cache

import slicer
from slicer.i18n import translate

from lesioncad.report.formatting import capitalise_first_letter
from lesioncad.slicer_common.translation import extraction
from lesioncad.slicer_common.translation.extraction import PLACEHOLDER_PATTERN, SENTENCE_BOUNDARY_PATTERN

_CLAUSE_SEPARATORS = (": ", "; ", ", ")


class MessageTranslator:
    """Text that matches no template stays in English, and interpolated numbers are never changed."""

    def __init__(self, translations: Mapping[str, str]) -> None:
        """Ignore an entry of `translations` whose placeholders differ from those of its template."""
        self._rules = [
            (re.compile("(.+?)".join(map(re.escape, PLACEHOLDER_PATTERN.split(template))), re.IGNORECASE), translation)
            for template, translation in sorted(
                translations.items(), key=lambda item: -_countLiteralCharacters(item[0])
            )
            if sorted(PLACEHOLDER_PATTERN.findall(template)) == sorted(PLACEHOLDER_PATTERN.findall(translation))
        ]

    def translateText(self, text: str) -> str:
        return "".join(map(self._translateSentence, SENTENCE_BOUNDARY_PATTERN.split(text)))

    def _translateSentence(self, sentence: str) -> str:
        phrase = sentence.removesuffix(".")
        return self._translatePhrase(phrase) + sentence[len(phrase) :]

    def _translatePhrase(self, phrase: str) -> str:
        """Apply the longest matching template, and translate its values. Otherwise translate each clause."""
        for pattern, translation in self._rules:
            if (match := pattern.fullmatch(phrase)) and not _hasClauseInEdgeValue(match):
                result = _fillPlaceholders(translation, [self._translatePhrase(value) for value in match.groups()])
                return capitalise_first_letter(result) if phrase[0].isupper() else result
        for separator in _CLAUSE_SEPARATORS:
            if separator in phrase:
                return separator.join(map(self._translatePhrase, phrase.split(separator)))
        return phrase


@lru_cache(maxsize=1024)
def translateMessage(text: str) -> str:
    """Return `text` in the application's language."""
    return text if slicer.app.applicationLocaleName.startswith("en") else _loadTranslator().translateText(text)


@cache
def _loadTranslator() -> MessageTranslator:
    """Qt cannot list the entries of a translation, so the templates are extracted from the installed source."""
    templates = {
        template for file in extraction.list_message_files() for template in extraction.extract_templates(file)
    }
    translations = {template: translate(extraction.MESSAGE_CONTEXT, template) for template in sorted(templates)}
    return MessageTranslator({template: text for template, text in translations.items() if text != template})


def _hasClauseInEdgeValue(match: re.Match[str]) -> bool:
    """Return whether a leading or trailing placeholder has matched a neighbouring clause, which it would reorder."""
    return any(
        (start == 0 or end == len(match.string)) and any(map(match.string[start:end].__contains__, (": ", "; ")))
        for start, end in map(match.span, range(1, match.re.groups + 1))
    )


def _fillPlaceholders(translation: str, values: list[str]) -> str:
    return PLACEHOLDER_PATTERN.sub(lambda match: values[int(match[0][1:-1])], translation)


def _countLiteralCharacters(template: str) -> int:
    return len(PLACEHOLDER_PATTERN.sub("", template))
