"""Extraction of message templates from the code that runs outside Slicer, and therefore has no `_()` markers.

A template is one sentence of a string literal or an f-string, with `{0}`, `{1}` for the interpolated values.
"""

import ast
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

MESSAGE_CONTEXT = "LesionCAD.Messages"
PLACEHOLDER_PATTERN = re.compile(r"\{\d+\}")
SENTENCE_BOUNDARY_PATTERN = re.compile(r"(\n|(?<=\.) (?=[A-Z0-9{]))")

_PACKAGE_DIRECTORY = Path(__file__).parents[2]
_PACKAGES_WITHOUT_PANEL_TEXT = {"cli", "datasets", "evaluation", "experiments", "slicer_common", "training"}
_PACKAGES_WITH_SINGLE_WORDS = {"guidelines", "report"}
_WORD_PATTERN = re.compile(r"[A-Za-z][a-z]+")
_CODE_PATTERN = re.compile(r"[_\\~|^#]|</|<[a-z]")


def list_message_files() -> list[Path]:
    return [
        file
        for file in sorted(_PACKAGE_DIRECTORY.rglob("*.py"))
        if file.relative_to(_PACKAGE_DIRECTORY).parts[0] not in _PACKAGES_WITHOUT_PANEL_TEXT
    ]


def extract_templates(file: Path) -> Iterator[str]:
    """Yield the templates in `file`. A single word is usually a key, unless it is an enum value or in a report."""
    includes_words = not _PACKAGES_WITH_SINGLE_WORDS.isdisjoint(file.parts[-3:-1])
    for text, is_enum_value in _iterate_strings(ast.parse(file.read_text(encoding="utf-8"))):
        for sentence in SENTENCE_BOUNDARY_PATTERN.split(text)[::2]:
            template = _number_placeholders(sentence.strip(" ,;").removesuffix("."))
            is_text = includes_words or is_enum_value or " " in template or template.istitle()
            if is_text and _WORD_PATTERN.search(template) and not _CODE_PATTERN.search(template):
                yield template


def _iterate_strings(node: ast.AST, is_in_enum: bool = False) -> Iterator[tuple[str, bool]]:
    match node:
        case ast.Expr(ast.Constant()):  # A docstring.
            return
        case ast.Constant(str(text)):
            yield text, is_in_enum
        case ast.JoinedStr(parts):
            yield "".join(str(part.value) if isinstance(part, ast.Constant) else "{0}" for part in parts), False
            for part in parts:
                if isinstance(part, ast.FormattedValue):
                    yield from _iterate_strings(part.value)
        case _:
            if isinstance(node, ast.ClassDef):
                is_in_enum = any(ast.unparse(base) == "StrEnum" for base in node.bases)
            for child in ast.iter_child_nodes(node):
                yield from _iterate_strings(child, is_in_enum)


def _number_placeholders(text: str) -> str:
    indices = itertools.count()
    return re.sub(r"\{\w*\}", lambda _match: f"{{{next(indices)}}}", text)
