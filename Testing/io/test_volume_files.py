import gzip
import shutil
import struct

import numpy as np
import pytest
import SimpleITK as sitk  # noqa: N813

from lesioncad.errors import InputError
from lesioncad.io.ct import read_ct

VOXELS = np.random.default_rng(0).integers(-1000, 400, (5, 20, 24), np.int16)
MATRIX = np.array([[0, 0.6, 0, 10], [-0.8, 0, 0, -20], [0, 0, 2.5, 30], [0, 0, 0, 1]])
FORMATS = [(suffix, compressed) for suffix in (".nrrd", ".mha", ".nhdr", ".mhd") for compressed in (False, True)]
FORMATS += [(".nii", False), (".nii.gz", True)]
NIFTI_PIXDIM_Z, NIFTI_SLOPE, NIFTI_QFORM_CODE, NIFTI_SROW_Z = 88, 112, 252, 312


def write_volume(path, voxels=VOXELS, compressed=False):
    image = sitk.GetImageFromArray(voxels)
    image.SetSpacing((0.8, 0.6, 2.5))
    image.SetDirection((MATRIX[:3, :3] / (0.8, 0.6, 2.5)).ravel())
    image.SetOrigin(MATRIX[:3, 3])
    sitk.WriteImage(image, path, compressed)
    return path


def patch_bytes(path, offset, struct_format, *values):
    content = bytearray(path.read_bytes())
    struct.pack_into(struct_format, content, offset, *values)
    path.write_bytes(content)
    return path


def write_raw_nrrd(path, *fields):
    header = "\n".join(["NRRD0004", "type: short", "dimension: 3", "endian: little", "encoding: raw", *fields])
    path.write_bytes(f"{header}\n\n".encode() + VOXELS.tobytes())
    return path


@pytest.mark.parametrize(("suffix", "compressed"), FORMATS)
@pytest.mark.parametrize("dtype", [np.int16, np.float32])
def test_voxels_and_geometry_survive_each_format(tmp_path, suffix, compressed, dtype):
    ct = read_ct(write_volume(tmp_path / f"Größe 肝{suffix}", VOXELS.astype(dtype), compressed))
    np.testing.assert_array_equal(ct.voxels_kji, VOXELS.astype(dtype), strict=True)
    np.testing.assert_allclose(ct.ijk_to_lps, MATRIX, atol=1e-5)


@pytest.mark.parametrize(("suffix", "compressed"), FORMATS)
@pytest.mark.parametrize("length_fraction", [0, 0.02, 0.5, 0.98])
def test_a_truncated_file_is_rejected(tmp_path, suffix, compressed, length_fraction):
    path = write_volume(tmp_path / f"scan{suffix}", compressed=compressed)
    largest = max(tmp_path.iterdir(), key=lambda file: file.stat().st_size)
    largest.write_bytes(largest.read_bytes()[: int(length_fraction * largest.stat().st_size)])
    with pytest.raises(InputError, match=r"empty|truncated"):
        read_ct(path)


def test_a_compressed_nifti_with_a_wrong_checksum_is_rejected(tmp_path):
    path = tmp_path / "scan.nii.gz"
    path.write_bytes(gzip.compress(write_volume(tmp_path / "scan.nii").read_bytes(), 0))
    with pytest.raises(InputError, match="corrupt"):
        read_ct(patch_bytes(path, 2000, "4s", b"spot"))


@pytest.mark.parametrize("suffix", [".nrrd", ".mha"])
def test_a_compressed_file_that_is_corrupt_or_lacks_slices_is_rejected(tmp_path, suffix):
    truncated = write_volume(tmp_path / f"short{suffix}", compressed=True)
    truncated.write_bytes(truncated.read_bytes().replace(b"24 20 5", b"24 20 9"))
    for path in (
        truncated,
        patch_bytes(write_volume(tmp_path / f"corrupt{suffix}", compressed=True), 2000, "4s", b"spot"),
    ):
        with pytest.raises(InputError, match="corrupt"):
            read_ct(path)


def test_nan_in_a_nifti_does_not_become_water(tmp_path):
    ct = read_ct(write_volume(tmp_path / "scan.nii.gz", np.where(VOXELS > 0, np.nan, VOXELS)))
    np.testing.assert_array_equal(np.isnan(ct.voxels_kji), VOXELS > 0)


def test_a_niftis_rescale_is_applied(tmp_path):
    path = patch_bytes(
        write_volume(tmp_path / "scan.nii", (VOXELS + 1024).astype(np.uint16)), NIFTI_SLOPE, "2f", 1, -1024
    )
    np.testing.assert_array_equal(read_ct(path).voxels_kji, VOXELS)


def test_a_nifti_as_nibabel_writes_it_is_read(tmp_path):
    path = patch_bytes(write_volume(tmp_path / "scan.nii"), NIFTI_SLOPE, "2f", np.nan, np.nan)
    ct = read_ct(patch_bytes(path, NIFTI_QFORM_CODE, "2h", 0, 2))
    np.testing.assert_array_equal(ct.voxels_kji, VOXELS, strict=True)
    np.testing.assert_allclose(ct.ijk_to_lps, MATRIX, atol=1e-5)


def test_a_nifti_without_orientation_is_rejected(tmp_path):
    with pytest.raises(InputError, match="no orientation"):
        read_ct(patch_bytes(write_volume(tmp_path / "scan.nii"), NIFTI_QFORM_CODE, "2h", 0, 0))


@pytest.mark.parametrize("qform_code", [0, 1])
def test_a_niftis_gantry_tilt_is_kept(tmp_path, qform_code):
    path = patch_bytes(write_volume(tmp_path / "scan.nii"), NIFTI_SROW_Z, "f", 0.25)
    assert read_ct(patch_bytes(path, NIFTI_QFORM_CODE, "h", qform_code)).ijk_to_lps[2].tolist() == [0.25, 0, 2.5, 30]


@pytest.mark.parametrize("orientation", ["LPS", "RAS", "LAS", "LPI", "RAI", "SPL", "AIR"])
def test_a_qform_gives_the_geometry_that_itk_wrote(tmp_path, orientation):
    image = sitk.DICOMOrient(sitk.ReadImage(write_volume(tmp_path / "scan.nrrd")), orientation)
    sitk.WriteImage(image, tmp_path / "scan.nii")
    for geometry in (None, "qform"):
        point_lps_mm = read_ct(tmp_path / "scan.nii", nifti_geometry=geometry).grid.map_kji_to_lps([2, 3, 4])
        np.testing.assert_allclose(point_lps_mm, image.TransformIndexToPhysicalPoint((4, 3, 2)), atol=1e-4)


@pytest.mark.parametrize(
    ("offset", "value", "qform_code", "right_geometry", "cause"),
    [
        (NIFTI_SROW_Z + 8, -2.5, 1, "qform", "sform and qform place voxels up to 20 mm apart"),
        (NIFTI_SROW_Z + 12, 0, 1, "qform", "30 mm apart"),
        (NIFTI_SROW_Z + 8, 1, 0, "pixdim", r"0.8 x 0.6 x 1 in its sform, and 0.8 x 0.6 x 2.5 in its pixdim"),
        (NIFTI_PIXDIM_Z, 1, 1, "sform", "in its pixdim and qform"),
    ],
)
def test_a_contradictory_nifti_needs_a_choice(tmp_path, offset, value, qform_code, right_geometry, cause):
    path = patch_bytes(write_volume(tmp_path / "scan.nii"), offset, "f", value)
    with pytest.raises(InputError, match=f"{cause}.*--nifti-geometry"):
        read_ct(patch_bytes(path, NIFTI_QFORM_CODE, "h", qform_code))
    np.testing.assert_allclose(read_ct(path, nifti_geometry=right_geometry).ijk_to_lps, MATRIX, atol=1e-5)


def test_a_zipped_volume_file_is_read(tmp_path):
    write_volume(tmp_path / "scan.nii.gz")
    path = shutil.make_archive(tmp_path / "zipped" / "scan", "zip", tmp_path, "scan.nii.gz")
    np.testing.assert_array_equal(read_ct(path).voxels_kji, VOXELS)


def test_a_nrrd_in_ras_with_gantry_tilt_is_converted_to_lps(tmp_path):
    geometry = "space: RAS", "space directions: (1,0,0) (0,0.8,0.6) (0,0,2)", "space origin: (1,2,3)"
    ct = read_ct(write_raw_nrrd(tmp_path / "scan.nrrd", "sizes: 24 20 5", *geometry))
    np.testing.assert_allclose(ct.ijk_to_lps[:3], [[-1, 0, 0, -1], [0, -0.8, 0, -2], [0, 0.6, 2, 3]])


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        (["sizes: 24 20 5"], "does not give its voxel size"),
        (["sizes: 24 20 5", "spacings: 1 1 1", 'units: "cm" "cm" "cm"'], "not in millimetres"),
        (["sizes: 24 20 5", "spacings: 0.0007 0.0007 0.002"], "impossible geometry"),
        (["sizes: 40000 40000 40000", "spacings: 1 1 1"], "the limit is"),
        (["sizes: 1000 1000 1000", "spacings: 1 1 1"], "truncated"),
    ],
)
def test_an_invalid_header_is_rejected(tmp_path, fields, cause):
    with pytest.raises(InputError, match=cause):
        read_ct(write_raw_nrrd(tmp_path / "scan.nrrd", *fields))


@pytest.mark.parametrize("suffix", [".nrrd", ".nii", ".mha"])
def test_4d_is_rejected_unless_it_has_one_phase(tmp_path, suffix):
    phase = sitk.ReadImage(write_volume(tmp_path / "phase.nrrd"))
    sitk.WriteImage(sitk.JoinSeries([phase, phase]), tmp_path / f"two{suffix}")
    with pytest.raises(InputError, match="4D"):
        read_ct(tmp_path / f"two{suffix}")
    sitk.WriteImage(sitk.JoinSeries([phase]), tmp_path / f"one{suffix}")
    np.testing.assert_array_equal(read_ct(tmp_path / f"one{suffix}").voxels_kji, VOXELS)


def test_a_path_that_is_not_a_scan_is_rejected(tmp_path):
    (tmp_path / "notes.txt").write_text("Patient rang. " * 20)
    for name, cause in {"gone.nii": "does not exist", "notes.txt": "no CT slices", ".": "no CT slices"}.items():
        with pytest.raises(InputError, match=cause):
            read_ct(tmp_path / name)
