"""Registration of a CT with a prior one of the same patient.

An exhaustive translation search removes the dependence on origins and fields of view. Multi-resolution demons
(Thirion, Med Image Anal 1998;2:243) then recover posture and breathing. They run on local contrast, because HU
change with inspiration and contrast phase. The result is deterministic.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import SimpleITK as sitk  # noqa: N813
from numpy.typing import NDArray
from scipy import fft, ndimage

from lesioncad.errors import InputError
from lesioncad.follow_up.alignment import Alignment, ScanExtent
from lesioncad.images.field_of_view import has_circular_field_of_view
from lesioncad.images.grid import FloatArray, Grid
from lesioncad.images.hounsfield import is_window_clipped, validate_hounsfield_units
from lesioncad.images.patient_identity import validate_prior_study
from lesioncad.images.resampling import resample_volume
from lesioncad.images.volume import Volume, compute_bounding_box
from lesioncad.progress import Progress, ignore_progress

# Without IDs, similarity must also tell patients apart; docs/reference/follow-up.md has the figures.
_MIN_SIMILARITY, _MIN_SIMILARITY_WITHOUT_IDS = 0.45, 0.55
_FINEST_SPACING_MM = 4.0
_TRANSLATION_SPACING_MM = 10.0
_NODE_SPACING_MM = 16.0
# The voxel size in mm and the iteration count of each level.
_LEVELS = ((16.0, 40), (11.0, 40), (8.0, 30), (5.6, 15), (_FINEST_SPACING_MM, 6))
_AFFINE_SPACING_MM, _AFFINE_ROUNDS, _AFFINE_ITERATIONS = 16.0, 6, 15
_FIELD_SMOOTHING_VOXELS = 2.0
_FIELD_PADDING_VOXELS = (6, 6, 6)
# Lung, soft tissue and bone each get a range of grey values.
_KNOTS_HU, _KNOT_GREY_VALUES = (-1000, -700, -150, 150, 500), (0.0, 0.5, 0.7, 1.2, 1.35)
_CONTRAST_RADIUS_VOXELS = 1.0
_CONTRAST_FLOOR = 0.03


@dataclass(frozen=True)
class _PreparedScan:
    """Grey values on a grid along L, P and S, and a mask of the voxels inside the field of view."""

    grey: Volume
    imaged: Volume
    extent: ScanExtent

    def compute_contrast(self, spacing_mm: float) -> tuple[sitk.Image, sitk.Image]:
        """Return the normalised local contrast at `spacing_mm`, and the mask in which it is valid."""
        grid = self.grey.grid.create_respaced_grid(spacing_mm)
        grey, imaged = (
            resample_volume(self.grey, grid).voxels_kji,
            resample_volume(self.imaged, grid, fill_value=0).voxels_kji > 0.7,
        )
        weight = np.maximum(_smooth_voxels(imaged), 1e-3)
        detail = imaged * (grey - _smooth_voxels(grey * imaged) / weight)
        contrast = detail / np.sqrt(_smooth_voxels(detail**2) / weight + _CONTRAST_FLOOR**2)
        return _create_image(contrast, grid), _create_image(imaged, grid)


def register_scans(prior_ct: Volume, current_ct: Volume, progress: Progress = ignore_progress) -> Alignment:
    """Register two CTs. Raise `InputError` unless they show the same region of the same patient."""
    validate_prior_study(prior_ct.study, current_ct.study)
    for ct in (prior_ct, current_ct):
        validate_hounsfield_units(ct)
    alignment = compute_alignment(prior_ct, current_ct, progress)
    min_similarity = (
        _MIN_SIMILARITY if prior_ct.study.patient_id and current_ct.study.patient_id else _MIN_SIMILARITY_WITHOUT_IDS
    )
    if alignment.similarity < min_similarity:
        raise InputError(
            f"The two scans could not be aligned (similarity {alignment.similarity:.2f}, "
            f"where {min_similarity} is needed). Choose a prior CT of the same patient and the same part of the body."
        )
    return alignment


def compute_alignment(prior_ct: Volume, current_ct: Volume, progress: Progress = ignore_progress) -> Alignment:
    """Register two CTs, without checking the headers or the similarity."""
    progress(0.0, "Preparing both scans")
    window_hu = _find_common_window_hu(prior_ct, current_ct)
    moving, fixed = _prepare_scan(prior_ct, window_hu), _prepare_scan(current_ct, window_hu)
    transform = sitk.TranslationTransform(3, _find_translation_lps_mm(moving, fixed).tolist())
    level = *fixed.compute_contrast(_AFFINE_SPACING_MM), *moving.compute_contrast(_AFFINE_SPACING_MM)
    for _ in range(_AFFINE_ROUNDS):
        transform = _fit_affine_transform(_refine_with_demons(transform, level, _AFFINE_ITERATIONS), level)
    for index, (spacing_mm, iterations) in enumerate(_LEVELS, 1):
        progress(index / (len(_LEVELS) + 1), "Registering the prior scan")
        level = *fixed.compute_contrast(spacing_mm), *moving.compute_contrast(spacing_mm)
        transform = _refine_with_demons(transform, level, iterations)
    fixed_voxels, moving_voxels = map(sitk.GetArrayFromImage, _resample_pair(transform, level))
    similarity = float(
        (fixed_voxels * moving_voxels).sum() / max(np.sqrt((fixed_voxels**2).sum() * (moving_voxels**2).sum()), 1e-6)
    )
    nodes = fixed.grey.grid.create_respaced_grid(_NODE_SPACING_MM)
    shifts = sitk.GetArrayFromImage(
        _compute_displacement_field(transform, _create_image(np.zeros(nodes.shape_kji), nodes))
    )
    return Alignment(
        fixed.extent, moving.extent, ScanExtent.from_grid(nodes), shifts.astype("<f4").tobytes(), similarity
    )


def _find_common_window_hu(*scans: Volume) -> tuple[float, float]:
    """Return the HU range that all scans contain, since one may be clipped to a display window."""
    clipped = [ct.voxels_kji for ct in scans if is_window_clipped(ct)]
    return (
        max([_KNOTS_HU[0], *(float(voxels.min()) for voxels in clipped)]),
        min([_KNOTS_HU[-1], *(float(voxels.max()) for voxels in clipped)]),
    )


def _prepare_scan(ct: Volume, window_hu: tuple[float, float]) -> _PreparedScan:
    """Resample `ct` to an axis-aligned grid, map its HU to grey values, and crop it to the body."""
    ct = ct.to_canonical_orientation()
    extent = ScanExtent.from_grid(ct.grid, is_round=has_circular_field_of_view(ct))
    coarse_ct = resample_volume(ct, ct.grid.create_respaced_grid(_FINEST_SPACING_MM), clip_range=window_hu)
    corners_lps_mm = coarse_ct.grid.map_kji_to_lps(
        np.argwhere(np.ones((2, 2, 2))) * np.subtract(coarse_ct.grid.shape_kji, 1)
    )
    matrix = np.diag([_FINEST_SPACING_MM] * 3 + [1.0])
    matrix[:3, 3] = corners_lps_mm.min(axis=0)
    grid = Grid(
        tuple(np.rint(np.ptp(corners_lps_mm, axis=0)[::-1] / _FINEST_SPACING_MM + 1).astype(int).tolist()), matrix
    )
    lps_mm = grid.map_kji_to_lps(np.moveaxis(np.indices(grid.shape_kji), 0, -1))
    hu = ndimage.map_coordinates(
        coarse_ct.voxels_kji, np.moveaxis(coarse_ct.grid.map_lps_to_kji(lps_mm), -1, 0), order=1, mode="nearest"
    )
    grey = Volume(np.interp(hu, _KNOTS_HU, _KNOT_GREY_VALUES).astype(np.float32), matrix)
    imaged = grey.replace_voxels(extent.compute_edge_distance_mm(lps_mm) > 1)
    body_box = compute_bounding_box(
        ndimage.maximum_filter(imaged.voxels_kji & (hu > window_hu[0] + 0.1 * np.ptp(window_hu)), 5)
    )
    if min(grey.crop_to_box(body_box).grid.shape_kji) < 8:
        raise InputError("One of the scans shows too little of the patient to be aligned. Choose whole CT series.")
    return _PreparedScan(grey.crop_to_box(body_box), imaged.crop_to_box(body_box), extent)


def _find_translation_lps_mm(moving: _PreparedScan, fixed: _PreparedScan) -> FloatArray:
    """Return the translation that maximises the cross-correlation, which favours a large overlap."""
    images = [scan.compute_contrast(_TRANSLATION_SPACING_MM)[0] for scan in (moving, fixed)]
    moving_voxels, fixed_voxels = map(sitk.GetArrayFromImage, images)
    shape = [fft.next_fast_len(int(size), real=True) for size in np.add(moving_voxels.shape, fixed_voxels.shape)]
    correlation = fft.irfftn(fft.rfftn(moving_voxels, shape) * fft.rfftn(fixed_voxels, shape).conj(), shape)
    peak_kji = np.array(np.unravel_index(correlation.argmax(), shape))
    peak_kji -= np.where(peak_kji >= moving_voxels.shape, shape, 0)
    return np.asarray(
        np.subtract(images[0].GetOrigin(), images[1].GetOrigin()) + _TRANSLATION_SPACING_MM * peak_kji[::-1]
    )


def _refine_with_demons(transform: sitk.Transform, level: tuple[sitk.Image, ...], iterations: int) -> sitk.Transform:
    """Return `transform` composed with the result of `iterations` demons steps."""
    demons = sitk.FastSymmetricForcesDemonsRegistrationFilter()
    demons.SetNumberOfIterations(iterations)
    demons.SetMaximumRMSError(0.0)
    demons.SetStandardDeviations(_FIELD_SMOOTHING_VOXELS)
    update_field = demons.Execute(*_resample_pair(transform, level))
    composite = sitk.CompositeTransform([transform, sitk.DisplacementFieldTransform(update_field)])
    # Outside its grid a field is the identity, so it is padded by edge replication.
    return sitk.DisplacementFieldTransform(
        sitk.ZeroFluxNeumannPad(
            _compute_displacement_field(composite, level[0]), _FIELD_PADDING_VOXELS, _FIELD_PADDING_VOXELS
        )
    )


def _fit_affine_transform(transform: sitk.Transform, level: tuple[sitk.Image, ...]) -> sitk.Transform:
    """Fit an affine transform, weighted by contrast. It extends the posture into regions without texture."""
    fixed_image = _resample_pair(transform, level)[0]
    weights = np.abs(sitk.GetArrayFromImage(fixed_image)).reshape(-1, 1)
    points = (
        np.argwhere(np.ones(fixed_image.GetSize()[::-1]))[:, ::-1] * fixed_image.GetSpacing() + fixed_image.GetOrigin()
    )
    shifts = sitk.GetArrayFromImage(_compute_displacement_field(transform, fixed_image)).reshape(-1, 3)
    coefficients = np.linalg.lstsq(
        weights * np.column_stack([points, np.ones(len(points))]), weights * shifts, rcond=None
    )[0]
    return sitk.AffineTransform((np.eye(3) + coefficients[:3].T).ravel().tolist(), coefficients[3].tolist())


def _resample_pair(transform: sitk.Transform, level: tuple[sitk.Image, ...]) -> tuple[sitk.Image, sitk.Image]:
    """Return both images on the fixed grid, zeroed where either is invalid, so that no scan edge exerts a force."""
    fixed_image, fixed_mask, moving_image, moving_mask = level
    joint_mask = fixed_mask * sitk.Resample(moving_mask, fixed_image, transform)
    return fixed_image * joint_mask, sitk.Resample(moving_image, fixed_image, transform) * joint_mask


def _compute_displacement_field(transform: sitk.Transform, reference_image: sitk.Image) -> sitk.Image:
    return sitk.TransformToDisplacementField(
        transform,
        sitk.sitkVectorFloat64,
        reference_image.GetSize(),
        reference_image.GetOrigin(),
        reference_image.GetSpacing(),
    )


def _create_image(voxels_kji: NDArray[Any], grid: Grid) -> sitk.Image:
    image = sitk.GetImageFromArray(voxels_kji.astype(np.float32))
    image.SetOrigin(grid.ijk_to_lps[:3, 3].tolist())
    image.SetSpacing(grid.spacing_kji_mm[::-1].tolist())
    return image


def _smooth_voxels(voxels: NDArray[Any]) -> FloatArray:
    return np.asarray(ndimage.gaussian_filter(voxels.astype(np.float32), _CONTRAST_RADIUS_VOXELS, truncate=2.5))
