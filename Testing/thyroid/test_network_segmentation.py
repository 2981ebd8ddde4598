import numpy as np
import pytest
import skimage.data

from lesioncad import InputError, analyse_thyroid
from lesioncad.evaluation.metrics import compute_dice
from lesioncad.phantoms.neck import create_neck_phantom
from lesioncad.thyroid.segmentation.network import detect_with_network, segment_box_with_network
from lesioncad.thyroid.segmentation.region_of_interest import detect_field_of_view_box


@pytest.fixture(scope="module")
def neck():
    return create_neck_phantom()


def test_a_box_prompt_segments_the_nodule(neck):
    assert compute_dice(segment_box_with_network(neck.frame_yx, neck.box_xyxy), neck.mask_yx) > 0.9


def test_the_nodule_is_detected_without_a_box(neck):
    assert compute_dice(detect_with_network(neck.frame_yx)[0], neck.mask_yx) > 0.85


@pytest.mark.parametrize("grey", [0, 90, 255])
def test_the_field_of_view_excludes_the_screen_border(neck, grey):
    padded = np.pad(neck.frame_yx, 80, constant_values=grey)
    assert np.subtract(detect_field_of_view_box(padded), 80) == pytest.approx(
        detect_field_of_view_box(neck.frame_yx), abs=8
    )


def test_a_blank_screen_is_rejected():
    assert detect_with_network(np.zeros((300, 400), np.uint8)) is None


@pytest.mark.parametrize("name", ["camera", "coins", "moon", "brick"])
def test_grey_photograph_is_rejected(name):
    assert detect_with_network(getattr(skimage.data, name)()) is None


@pytest.mark.parametrize("name", ["OBXXXX1A.dcm", "US1_J2KR.dcm", "gdcm-US-ALOKA-16.dcm"])
def test_ultrasound_of_another_organ_is_rejected(real_data, name):
    with pytest.raises(InputError, match="Choose"):
        analyse_thyroid(real_data / "thyroid/dicom" / name)
