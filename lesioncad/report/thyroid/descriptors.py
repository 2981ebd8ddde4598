"""A nodule's descriptors, in the words of the ACR TI-RADS lexicon."""

from lesioncad.guidelines.tirads import Composition, Echogenicity, Focus, Margin, Worksheet
from lesioncad.report.formatting import join_nonempty

# The three categories share the value "indeterminate", so each has its own table.
_COMPOSITION_TEXTS = {
    Composition.MIXED: "mixed cystic and solid",
    Composition.INDETERMINATE: "indeterminate composition",
}
_ECHOGENICITY_TEXTS = {
    Echogenicity.VERY_HYPOECHOIC: "very hypoechoic",
    Echogenicity.INDETERMINATE: "indeterminate echogenicity",
}
_FOCUS_TEXTS = {
    Focus.COMET_TAIL: "large comet-tail artefacts",
    Focus.MACROCALCIFICATION: "macrocalcification",
    Focus.RIM: "rim calcification",
    Focus.PUNCTATE: "punctate echogenic foci",
}


def format_descriptors(worksheet: Worksheet) -> str:
    """Return the answered descriptors, such as "solid, hypoechoic, wider-than-tall, smooth margin"."""
    composition, echogenicity, margin = worksheet.composition, worksheet.echogenicity, worksheet.margin
    return join_nonempty(
        composition and _COMPOSITION_TEXTS.get(composition, composition),
        echogenicity and _ECHOGENICITY_TEXTS.get(echogenicity, echogenicity),
        worksheet.shape,
        margin and ("extrathyroidal extension" if margin is Margin.EXTRATHYROIDAL else f"{margin} margin"),
        *(_FOCUS_TEXTS[focus] for focus in worksheet.foci or ()),
    )
