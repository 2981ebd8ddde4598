"""The free text and the signature of a report, stored on each case that the report covers."""

import hashlib
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Any

from lesioncad.report.free_text import FreeText
from lesioncad.report.signature import Signature
from lesioncad.slicer_common.scene.case_node import CaseNode

type Cases = Sequence[CaseNode[Any, Any]]

_FREE_TEXT_PARAMETER, _SIGNATURE_PARAMETER = "FreeText", "Signature"


@dataclass(frozen=True)
class StoredSignature:
    signature: Signature
    content_sha256: str


def readFreeText(cases: Cases) -> FreeText:
    """Return the text of all `cases`. It differs between cases that were joined after it was typed."""
    texts = (astuple(case.readParameter(_FREE_TEXT_PARAMETER, FreeText)) for case in cases)
    return FreeText(*("\n".join(sorted(set(filter(None, values)))) or None for values in zip(*texts, strict=True)))


def writeFreeText(cases: Cases, freeText: FreeText) -> None:
    for case in cases:
        case.writeParameter(_FREE_TEXT_PARAMETER, freeText)


def readSignature(cases: Cases) -> StoredSignature | None:
    """Return the stored signature, or None unless every case has one."""
    if not all(case.node.GetParameter(_SIGNATURE_PARAMETER) for case in cases):
        return None
    return cases[0].readParameter(_SIGNATURE_PARAMETER, StoredSignature)


def writeSignature(cases: Cases, storedSignature: StoredSignature) -> None:
    for case in cases:
        case.writeParameter(_SIGNATURE_PARAMETER, storedSignature)


def removeSignature(cases: Cases) -> None:
    for case in cases:
        if case.node.GetParameter(_SIGNATURE_PARAMETER):
            case.node.UnsetParameter(_SIGNATURE_PARAMETER)


def computeContentDigest(cases: Cases, advice: object) -> str:
    """Return a digest of everything that the report depends on. `advice` covers the prior scans."""
    contents = sorted(
        repr((case.state.measured, *map(case.node.GetParameter, ("Findings", "Review", _FREE_TEXT_PARAMETER))))
        for case in cases
    )
    return hashlib.sha256(ascii((contents, advice)).encode()).hexdigest()
