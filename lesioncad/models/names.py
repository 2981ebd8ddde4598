"""The name of every model. Each is also the name of the model's directory, so it is part of the stored format."""

NODULE_SEGMENTATION_MODEL = "nodule-outline"
PROPOSAL_MODEL = "nodule-proposals"
NODULE_SCORING_MODEL = "nodule-search"
SPICULATION_MODEL = "nodule-spiculation"
SPICULATION_SNP_MODEL = "nodule-spiculation-snp"
MALIGNANCY_MODEL = "nodule-malignancy"
ANFIS_MODEL = "nodule-anfis"
LOBE_MODEL = "lung-lobes"

LOCATOR_MODEL = "liver-locator"
LIVER_MODEL = "liver"
TUMOUR_MODEL = "liver-tumours"
COUINAUD_MODEL = "liver-segments"
VEIN_MODEL = "liver-vessels"
DIAMETER_MODEL = "liver-diameter"

THYROID_SEGMENTATION_MODEL = "thyroid-outline"
THYROID_DETECTION_MODEL = "thyroid-search"
SUSPICION_MODEL = "thyroid-suspicion"
DESCRIPTOR_MODEL = "thyroid-descriptors"

MODEL_NAMES_BY_TASK = {
    "nodule": (
        NODULE_SEGMENTATION_MODEL,
        PROPOSAL_MODEL,
        NODULE_SCORING_MODEL,
        SPICULATION_MODEL,
        SPICULATION_SNP_MODEL,
        MALIGNANCY_MODEL,
        ANFIS_MODEL,
    ),
    "lobes": (LOBE_MODEL,),
    "liver": (LOCATOR_MODEL, LIVER_MODEL, TUMOUR_MODEL, COUINAUD_MODEL, VEIN_MODEL, DIAMETER_MODEL),
    "thyroid": (THYROID_SEGMENTATION_MODEL, THYROID_DETECTION_MODEL, SUSPICION_MODEL, DESCRIPTOR_MODEL),
}
"""In training order: a model may be trained on the output of those before it."""
