import numpy as np
import pytest

from lesioncad import InputError, Ultrasound, analyse_thyroid
from lesioncad.phantoms.neck import create_neck_phantom

NECK = create_neck_phantom()


def create_tinted_frame(exponents=(1, 1, 1)):
    return np.rint(255 * (NECK.frame_yx[..., None] / 255) ** np.array(exponents)).astype(np.uint8)


def analyse_pixels(pixels, boxes=(NECK.box_xyxy,)):
    return analyse_thyroid(Ultrasound.from_pixels(pixels[None]), boxes)


@pytest.mark.parametrize("exponents", [(1, 1, 1), (0.7, 1, 1.5), (1.4, 1.1, 0.7)])
def test_tint_calipers_and_title_bar_keep_rating(exponents):
    pixels = create_tinted_frame(exponents)
    pixels[165, 140:152] = pixels[159:171, 146] = 0, 255, 0
    assert analyse_pixels(pixels).outlines[0].ratings
    pixels = np.pad(create_tinted_frame(exponents), ((0, 60), (0, 0), (0, 0)))
    pixels[-30:] = 20, 60, 160
    assert analyse_pixels(pixels, ()).outlines[0].ratings


@pytest.mark.parametrize("exponents", [(1, 1, 1), (0.7, 1, 1.5)])
def test_doppler_flow_gets_size_but_no_rating_and_no_search(exponents):
    pixels = create_tinted_frame(exponents)
    pixels[150:165, 180:230], pixels[180:195, 200:250] = (220, 30, 0), (0, 60, 230)
    (nodule,) = analyse_pixels(pixels).outlines
    assert nodule.has_colour_overlay
    assert not nodule.ratings
    assert not nodule.texture
    assert nodule.long_axis_px == pytest.approx(170, abs=20)
    with pytest.raises(InputError, match="in colour"):
        analyse_pixels(pixels, ())
