"""The coded site, density, change and category of each lesion, and the exam's coded categories."""

from collections.abc import Iterator

from highdicom import sr
from pydicom.sr.coding import Code

from lesioncad.export.bundle import ExportBundle, ExportSegment
from lesioncad.follow_up.matching import Presence
from lesioncad.guidelines.growth import VolumeTrend
from lesioncad.guidelines.lung_rads import LungRadsAssessment, LungRadsCategory
from lesioncad.guidelines.nodule import Density
from lesioncad.guidelines.recist import ResponseCategory
from lesioncad.images.terminology import CodedConcept, SegmentType

type CodedEvaluation = tuple[Code, Code]
"""A concept and its value."""

# For categories without a confirmed public code.
_PRIVATE_SCHEME = "99LESIONCAD"
_LATERALITIES = {"right": Code("24028007", "SCT", "Right"), "left": Code("7771000", "SCT", "Left")}
_LUNG_LOBES = {
    "upper": Code("45653009", "SCT", "Upper lobe of lung"),
    "middle": Code("72481006", "SCT", "Middle lobe of right lung"),
    "lower": Code("90572001", "SCT", "Lower lobe of lung"),
}
_THYROID_LOBE = Code("119281005", "SCT", "Lobe of thyroid")
_THYROID_ISTHMUS = Code("40867004", "SCT", "Thyroid isthmus")
_COUINAUD_CODES = {
    "I": "71133005",
    "II": "277956007",
    "III": "277957003",
    "IV": "277958008",
    "V": "277959000",
    "VI": "277960005",
    "VII": "277961009",
    "VIII": "277962002",
}
_TEXTURE = Code("C41144", "NCIt", "Texture")
_DENSITIES = {
    Density.SOLID: Code("RID50151", "RADLEX", "solid pulmonary nodule"),
    Density.PART_SOLID: Code("RID50152", "RADLEX", "part-solid pulmonary nodule"),
    Density.GROUND_GLASS: Code("RID50153", "RADLEX", "non-solid pulmonary nodule"),
}
_DIFFERENCE = Code("111049", "DCM", "Qualitative Difference")
_CHANGES = {
    Presence.NEW: Code("129721008", "SCT", "New finding"),
    VolumeTrend.GROWING: Code("15454001", "SCT", "Increase in size"),
    VolumeTrend.SMALLER: Code("19776001", "SCT", "Decrease in size"),
    VolumeTrend.STABLE: Code("129723006", "SCT", "No significant changes in the finding"),
}
_LUNG_RADS = Code("RID50134", "RADLEX", "Lung-RADS assessment")
_LUNG_RADS_S = Code("RID50710", "RADLEX", "Lung-RADS S")
_LUNG_RADS_CODES = {
    LungRadsCategory.C0: ("LR0", _PRIVATE_SCHEME),
    LungRadsCategory.C1: ("RID50136", "RADLEX"),
    LungRadsCategory.C2: ("RID50137", "RADLEX"),
    LungRadsCategory.C3: ("RID50138", "RADLEX"),
    LungRadsCategory.C4A: ("RID50139", "RADLEX"),
    LungRadsCategory.C4B: ("RID50140", "RADLEX"),
    LungRadsCategory.C4X: ("RID50141", "RADLEX"),
}
_TI_RADS = Code("RID50503", "RADLEX", "TI-RADS assessment")
_EU_TIRADS = Code("EUTIRADS", _PRIVATE_SCHEME, "EU-TIRADS assessment")
_CURRENT_RESPONSE = Code("112048", "DCM", "Current Response")
_TARGET_RESPONSES = {
    ResponseCategory.COMPLETE: Code("112041", "DCM", "Target Lesion Complete Response"),
    ResponseCategory.PARTIAL: Code("112042", "DCM", "Target Lesion Partial Response"),
    ResponseCategory.PROGRESSIVE: Code("112043", "DCM", "Target Lesion Progressive Disease"),
    ResponseCategory.STABLE: Code("112044", "DCM", "Target Lesion Stable Disease"),
}


def convert_to_dicom_code(code: CodedConcept) -> Code:
    return Code(code.value, code.scheme, code.meaning)


def build_finding_site(segment: ExportSegment) -> sr.FindingSite:
    """Return the lobe or the Couinaud segment, or else the organ. There is one site, because dcmqi reads one."""
    structure, row = segment.structure, segment.table_row
    site, side = convert_to_dicom_code(structure.region or structure.property_type), row.get("side")
    if lobe := row.get("lobe"):
        side, level = lobe.split()
        site = _LUNG_LOBES[level]
    elif numeral := (row.get("couinaud") or "").rstrip("ab"):
        site = Code(_COUINAUD_CODES[numeral], "SCT", f"Couinaud hepatic segment {numeral}")
    elif side and structure is SegmentType.THYROID_NODULE:
        site = _THYROID_LOBE if side in _LATERALITIES else _THYROID_ISTHMUS
    return sr.FindingSite(site, laterality=_LATERALITIES.get(side or ""))


def iterate_lesion_evaluations(segment: ExportSegment) -> Iterator[CodedEvaluation]:
    row = segment.table_row
    if segment.structure is SegmentType.LUNG_NODULE:
        yield _TEXTURE, _DENSITIES[row["density"]]
        # Not the row's `lung_rads`, which assumes screening.
        yield from _iterate_lung_rads_evaluations(segment.details["advice"].lung_rads)
    if category := row.get("eu_tirads"):
        yield _EU_TIRADS, Code(f"EU{category}", _PRIVATE_SCHEME, f"EU-TIRADS {category}")
    elif level := row.get("tirads_level"):
        yield _TI_RADS, Code(str(level), _PRIVATE_SCHEME, f"ACR TI-RADS {level}")
    if (change := row.get("change")) in _CHANGES:
        yield _DIFFERENCE, _CHANGES[change]


def iterate_exam_evaluations(bundle: ExportBundle) -> Iterator[CodedEvaluation]:
    yield from _iterate_lung_rads_evaluations(bundle.lung_rads)
    if bundle.task == "liver" and (response := bundle.details["advice"].recist.response):
        yield _CURRENT_RESPONSE, _TARGET_RESPONSES[response.response]


def _iterate_lung_rads_evaluations(assessment: LungRadsAssessment | None) -> Iterator[CodedEvaluation]:
    if assessment:
        yield _LUNG_RADS, Code(*_LUNG_RADS_CODES[assessment.category], f"Lung-RADS {assessment.category}")
        if assessment.significant_other_finding:
            yield _LUNG_RADS, _LUNG_RADS_S
