import struct
import tracemalloc
import zlib

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk  # noqa: N813
from PIL import Image
from pydicom.uid import DeflatedExplicitVRLittleEndian, JPEGLosslessSV1, RLELossless

from lesioncad.errors import InputError
from lesioncad.images.ultrasound import CalibrationRegion, PixelLayout, Ultrasound
from lesioncad.images.volume import Volume, create_label_map
from lesioncad.io.dicom.ultrasound import read_pixel_layout
from lesioncad.io.ultrasound import read_ultrasound
from Testing.helpers.geometry import reorient_volume
from Testing.helpers.ultrasound_files import create_region_item, write_ultrasound_dicom

CINE = np.random.default_rng(0).integers(0, 256, (6, 40, 60), np.uint8)
GREY = CINE[0]


def create_reversed_palette_image():
    image = Image.fromarray(255 - GREY)
    image.putpalette(np.repeat(np.arange(255, -1, -1), 3).tolist())
    return image


IMAGE_FACTORIES = {
    "grey.png": lambda: Image.fromarray(GREY),
    "grey.bmp": lambda: Image.fromarray(GREY),
    "rgb.tiff": lambda: Image.fromarray(GREY).convert("RGB"),
    "alpha.png": lambda: Image.fromarray(GREY).convert("RGBA"),
    "grey-alpha.png": lambda: Image.fromarray(GREY).convert("LA"),
    "palette.png": create_reversed_palette_image,
    "cmyk.tif": lambda: Image.fromarray(GREY).convert("CMYK"),
    "16-bit.png": lambda: Image.fromarray(GREY.astype(np.uint16) * 257),
    "12-bit.tif": lambda: Image.fromarray(np.rint(GREY * (4095 / 255)).astype(np.uint16)),
    "8-in-16-bit.png": lambda: Image.fromarray(GREY.astype(np.uint16)),
    "float.tif": lambda: Image.fromarray(GREY.astype(np.float32) / 255),
}


@pytest.mark.parametrize("name", IMAGE_FACTORIES)
def test_every_raster_format_gives_the_same_greys_and_no_calibration(name, tmp_path):
    IMAGE_FACTORIES[name]().save(tmp_path / name, dpi=(72, 72))
    ultrasound = read_ultrasound(tmp_path / name)
    np.testing.assert_array_equal(ultrasound.get_frame(), GREY)
    assert ultrasound.layout == PixelLayout()
    assert ultrasound.study.source_name == name


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
def test_exif_orientation_is_applied(suffix, tmp_path):
    exif, path = Image.Exif(), tmp_path / f"Schilddrüse.{suffix}"
    exif[0x0112] = 6
    Image.fromarray(np.rot90(GREY)).save(path, exif=exif, **({"quality": 100} if suffix == "jpg" else {}))
    np.testing.assert_allclose(read_ultrasound(path).get_frame().astype(int), GREY, atol=2)


def test_the_format_is_detected_from_the_content(tmp_path):
    Image.fromarray(GREY).save(tmp_path / "misnamed.dcm", "PNG")
    np.testing.assert_array_equal(read_ultrasound(tmp_path / "misnamed.dcm").get_frame(), GREY)


def test_the_pages_of_a_tiff_are_frames(tmp_path):
    first, *others = map(Image.fromarray, CINE)
    first.save(tmp_path / "cine.tif", save_all=True, append_images=others)
    ultrasound = read_ultrasound(tmp_path / "cine.tif")
    np.testing.assert_array_equal(ultrasound.get_frame(4), CINE[4])
    for index in -1, 6:
        with pytest.raises(InputError, match="from 0 to 5"):
            ultrasound.get_frame(index)


@pytest.mark.parametrize("suffix", ["nrrd", "nii.gz", "mha"])
@pytest.mark.parametrize("kind", ["2D", "cine", "colour"])
def test_a_volume_file_gives_the_shape_of_its_pixels_but_not_their_size(suffix, kind, tmp_path):
    arrays = {"2D": GREY, "cine": CINE, "colour": CINE[..., None].repeat(3, 3)}
    image = sitk.GetImageFromArray(arrays[kind], isVector=kind == "colour")
    image.SetSpacing((0.25, 0.5, 1))
    sitk.WriteImage(image, tmp_path / f"image.{suffix}")
    ultrasound = read_ultrasound(tmp_path / f"image.{suffix}")
    np.testing.assert_array_equal(ultrasound.get_frame(ultrasound.frame_count - 1), GREY if kind == "2D" else CINE[-1])
    assert ultrasound.layout == PixelLayout(pixel_aspect=2)


def test_a_sequence_as_slicer_saves_it_is_a_cine(tmp_path):
    sitk.WriteImage(sitk.GetImageFromArray(np.moveaxis(CINE, 0, -1)[None], isVector=True), tmp_path / "a.seq.nrrd")
    np.testing.assert_array_equal(read_ultrasound(tmp_path / "a.seq.nrrd").get_frame(3), CINE[3])


@pytest.mark.parametrize(("axes", "flips"), [((0, 1, 2), (1, 2)), ((0, 2, 1), (1,)), ((2, 0, 1), (2,))])
def test_frames_and_masks_are_independent_of_voxel_order(axes, flips):
    stored = reorient_volume(Volume(CINE, np.diag([0.1, 0.2, 1, 1])), axes, flips)
    ultrasound = Ultrasound.from_pixels(stored.voxels_kji, stored.ijk_to_lps)
    np.testing.assert_array_equal(ultrasound.get_frame(2), CINE[2])
    assert ultrasound.layout.pixel_aspect == pytest.approx(2)
    bright = (CINE[2] > 200) & (np.arange(60) > 9)
    mask = ultrasound.create_mask(2, bright)
    label_map = create_label_map(ultrasound.grid, [(1, mask)])
    assert sorted(stored.voxels_kji[label_map.voxels_kji > 0]) == sorted(CINE[2][bright])
    for volume in mask, label_map:
        frame, pixels = ultrasound.extract_largest_slice(volume)
        assert frame == 2
        np.testing.assert_array_equal(pixels, bright)


def test_a_tracked_probes_frame_is_taken_as_stored():
    matrix = np.eye(4)
    matrix[:2, :2] = [[0.28, -0.96], [0.96, 0.28]]
    np.testing.assert_array_equal(Ultrasound.from_pixels(GREY[None], matrix).get_frame(), GREY)


@pytest.mark.parametrize(
    "write_options",
    [
        {"frames": CINE},
        {"frames": CINE, "compression": RLELossless},
        {"frames": 255 - CINE, "photometric": "MONOCHROME1"},
        {"frames": CINE[..., None].repeat(3, 3), "photometric": "RGB"},
        {"frames": np.stack([CINE, *[np.full_like(CINE, 128)] * 2], -1), "photometric": "YBR_FULL"},
        {"frames": np.rint(CINE * (4095 / 255)).astype(np.uint16), "bits": 12},
    ],
)
def test_every_kind_of_dicom_gives_the_same_greys(write_options, tmp_path):
    ultrasound = read_ultrasound(write_ultrasound_dicom(tmp_path / "IM1", **write_options, PatientID="P7"))
    np.testing.assert_array_equal(ultrasound.get_frame(5), CINE[5])
    assert ultrasound.study.patient_id == "P7"
    assert ultrasound.study.dicom_files == (str(tmp_path / "IM1"),)


def test_lossless_jpeg_which_pydicom_cannot_decode_is_read(tmp_path):
    sitk.WriteImage(sitk.GetImageFromArray(GREY), tmp_path / "a.dcm", useCompression=True, compressor="JPEG")
    assert pydicom.dcmread(tmp_path / "a.dcm").file_meta.TransferSyntaxUID == JPEGLosslessSV1
    np.testing.assert_array_equal(read_ultrasound(tmp_path / "a.dcm").get_frame(), GREY)


def test_dicom_that_is_deflated_or_has_no_preamble_is_read(tmp_path):
    dataset = pydicom.dcmread(write_ultrasound_dicom(tmp_path / "a", CINE))
    (tmp_path / "bare").write_bytes((tmp_path / "a").read_bytes()[132:])
    dataset.file_meta.TransferSyntaxUID = DeflatedExplicitVRLittleEndian
    dataset.save_as(tmp_path / "deflated")
    for name in "bare", "deflated":
        np.testing.assert_array_equal(read_ultrasound(tmp_path / name).get_frame(1), CINE[1])


@pytest.mark.parametrize("compression", [None, RLELossless])
def test_one_frame_of_a_long_cine_costs_one_frames_memory(compression, tmp_path):
    frames = np.broadcast_to((np.arange(1000) % 251).astype(np.uint8)[:, None, None], (1000, 8, 1200))
    path = write_ultrasound_dicom(tmp_path / "cine.dcm", frames, compression=compression)
    read_ultrasound(path).get_frame(0)
    tracemalloc.start()
    last = read_ultrasound(path).get_frame(999)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (last == 999 % 251).all()
    assert peak < frames.size / 10


def test_only_2d_regions_in_centimetres_calibrate(tmp_path):
    spectrum = create_region_item((0, 30, 59, 39), 1, RegionSpatialFormat=3, PhysicalUnitsXDirection=4)
    path = write_ultrasound_dicom(
        tmp_path / "a",
        [GREY],
        [spectrum, create_region_item((0, 0, 59, 29), 0.1, 0.2), create_region_item((0, 0, 9, 9), 0)],
    )
    assert (
        read_pixel_layout(path)
        == read_ultrasound(path).layout
        == PixelLayout((CalibrationRegion((0, 0, 59, 29), 0.1, 0.2),), 2)
    )


@pytest.mark.parametrize(("box", "trusted"), [((0, 0, 60, 40), True), ((0, 0, 61, 39), False), ((0, 0, 59, 41), False)])
def test_one_region_that_overruns_by_more_than_a_pixel_invalidates_all(box, trusted, tmp_path):
    layout = read_pixel_layout(
        write_ultrasound_dicom(
            tmp_path / "a", [GREY], [create_region_item((0, 0, 9, 9), 0.1), create_region_item(box, 0.1)]
        )
    )
    assert len(layout.regions) == (2 if trusted else 0)
    assert (layout.distrust is None) == trusted


def test_a_volume_that_was_cropped_since_it_was_read_loses_its_regions(tmp_path):
    path = write_ultrasound_dicom(tmp_path / "a", [GREY], [create_region_item((0, 0, 59, 39), 0.1)])
    assert read_pixel_layout(path, (40, 60)).regions
    assert not read_pixel_layout(path, (40, 50)).regions
    assert read_pixel_layout(tmp_path / "gone") == PixelLayout()


def test_pixel_spacing_outside_a_region_gives_only_the_pixels_shape(tmp_path):
    assert read_pixel_layout(write_ultrasound_dicom(tmp_path / "a", [GREY], PixelSpacing=[0.3, 0.2])).regions == ()
    assert (
        read_pixel_layout(write_ultrasound_dicom(tmp_path / "b", [GREY], PixelAspectRatio=[4, 3])).pixel_aspect == 4 / 3
    )


def test_a_directory_must_contain_exactly_one_image(tmp_path):
    (tmp_path / "nested").mkdir()
    (tmp_path / "notes.txt").write_text("not an image")
    with pytest.raises(InputError, match="no ultrasound"):
        read_ultrasound(tmp_path)
    write_ultrasound_dicom(tmp_path / "nested" / "IM1", [GREY])
    np.testing.assert_array_equal(read_ultrasound(tmp_path).get_frame(), GREY)
    write_ultrasound_dicom(tmp_path / "nested" / "IM2", [GREY])
    with pytest.raises(InputError, match=r"several.*IM1.*IM2"):
        read_ultrasound(tmp_path)


@pytest.mark.parametrize(
    ("value", "cause"), [(-1000, "as a CT has"), (-40, "as a CT has"), (np.nan, "NaN"), (np.inf, "infinite")]
)
def test_values_that_are_not_ultrasound_are_rejected(value, cause, tmp_path):
    sitk.WriteImage(sitk.GetImageFromArray(np.where(CINE > 9, CINE, np.float32(value))), tmp_path / "a.nrrd")
    with pytest.raises(InputError, match=cause):
        read_ultrasound(tmp_path / "a.nrrd").get_frame()


def test_dicom_of_another_modality_is_rejected(tmp_path):
    with pytest.raises(InputError, match="is CT, not ultrasound"):
        read_ultrasound(write_ultrasound_dicom(tmp_path / "a.dcm", [GREY], Modality="CT"))


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.bmp", "a.tif", "a.nrrd", "a.nii", "a.nii.gz", "a.dcm"])
@pytest.mark.parametrize("length_fraction", [0, 0.02, 0.7])
def test_a_truncated_file_is_rejected(name, length_fraction, tmp_path):
    path = tmp_path / name
    if name == "a.dcm":
        write_ultrasound_dicom(path, [GREY])
    else:
        sitk.WriteImage(sitk.GetImageFromArray(GREY), path)
    path.write_bytes(path.read_bytes()[: int(length_fraction * path.stat().st_size)])
    with pytest.raises(InputError, match=r"empty|corrupt|truncated"):
        read_ultrasound(path).get_frame()


@pytest.mark.parametrize("size_px", [6000, 60000])
def test_a_header_that_declares_oversized_frames_is_rejected(size_px, tmp_path):
    Image.fromarray(GREY).save(tmp_path / "a.png")
    png = (tmp_path / "a.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", size_px, size_px) + png[24:29]
    (tmp_path / "a.png").write_bytes(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])
    write_ultrasound_dicom(tmp_path / "a.dcm", [GREY], Rows=size_px, Columns=size_px)
    for name in "a.png", "a.dcm":
        with pytest.raises(InputError, match="declares"):
            read_ultrasound(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "shape", "pixels_mm"),
    [
        ("OBXXXX1A.dcm", (1, 600, 800), [0.2623]),
        ("gdcm-US-ALOKA-16.dcm", (1, 480, 640), [0.3827] * 2),
        ("US1_J2KR.dcm", (1, 480, 640), []),
        ("examples_ybr_color.dcm", (30, 240, 320), []),
    ],
)
def test_real_palette_ybr_and_jpeg_2000_files_match_gdcm(name, shape, pixels_mm, real_data):
    path = real_data / "thyroid" / "dicom" / name
    ultrasound = read_ultrasound(path)
    assert ultrasound.screen_grid.shape_kji == shape
    assert [region.pixel_width_mm for region in ultrasound.layout.regions] == pytest.approx(pixels_mm, abs=1e-4)
    assert (ultrasound.layout.distrust is not None) == (shape[0] > 1)
    gdcm_image = Ultrasound.from_pixels(sitk.GetArrayFromImage(sitk.ReadImage(path)))
    assert np.abs(ultrasound.get_frame(shape[0] - 1).astype(int) - gdcm_image.get_frame(shape[0] - 1)).mean() < 1


@pytest.mark.parametrize("declared", ["RGB", "YBR_FULL"])
@pytest.mark.parametrize("stored", ["RGB", "YCbCr"])
def test_grey_values_do_not_depend_on_the_declared_colour_space(tmp_path, stored, declared):
    frames = np.array(Image.fromarray(GREY).convert(stored))[None]
    frames[:, :8, :8] = 200, 40, 220  # A colour Doppler overlay.
    path = write_ultrasound_dicom(tmp_path / "image.dcm", frames, photometric=declared)
    np.testing.assert_array_equal(read_ultrasound(path).get_frame()[8:], GREY[8:])


def test_unsupported_video_format_is_named(tmp_path):
    (tmp_path / "clip").write_bytes(b"0&\xb2u" + bytes(200))
    with pytest.raises(InputError, match="video in an unsupported format"):
        read_ultrasound(tmp_path / "clip")
