"""Writes the Qt Linguist template: `python -m Utilities.translation_template`."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from lesioncad.slicer_common.translation.extraction import MESSAGE_CONTEXT, extract_templates, list_message_files
from Utilities.catalogue import EXTENSION_NAME, MODULE_NAMES, REPOSITORY_ROOT

TEMPLATE_PATH = REPOSITORY_ROOT / "Resources" / "Translations" / f"{EXTENSION_NAME}_untranslated.ts"


def collect_messages() -> dict[str, set[str]]:
    """Return the source texts by translation context."""
    messages: dict[str, set[str]] = defaultdict(set)
    message_files = list_message_files()
    for directory in (REPOSITORY_ROOT / name for name in ("lesioncad/slicer_common", *MODULE_NAMES)):
        message_files += directory.rglob("*tasks.py")
        for file in directory.rglob("*.py"):
            is_in_package = file.with_name("__init__.py").exists()  # The rule of `slicer.i18n.getContext`.
            messages[f"{file.parent.name}.{file.stem}" if is_in_package else file.stem].update(_extract_marked(file))
        for form in map(ElementTree.parse, directory.rglob("*.ui")):
            texts = (element.text for element in form.iterfind(".//property/string") if not element.get("notr"))
            messages[form.findtext("class", "")].update(filter(None, texts))
    messages[MESSAGE_CONTEXT] = {template for file in message_files for template in extract_templates(file)}
    return {context: texts for context, texts in messages.items() if texts}


def build_template() -> ElementTree.Element:
    root = ElementTree.Element("TS", version="2.1", sourcelanguage="en_GB")
    for context_name, texts in sorted(collect_messages().items()):
        context = ElementTree.SubElement(root, "context")
        ElementTree.SubElement(context, "name").text = context_name
        for text in sorted(texts):
            message = ElementTree.SubElement(context, "message")
            ElementTree.SubElement(message, "source").text = text
            ElementTree.SubElement(message, "translation", type="unfinished")
            message.tail = "\n"
    return root


def _extract_marked(file: Path) -> Iterator[str]:
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        match node:
            case ast.Call(ast.Name("_"), [ast.Constant(str(text))]):
                yield text


if __name__ == "__main__":
    TEMPLATE_PATH.parent.mkdir(exist_ok=True)
    ElementTree.ElementTree(build_template()).write(TEMPLATE_PATH, encoding="utf-8", xml_declaration=True)
