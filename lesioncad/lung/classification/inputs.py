"""The classifiers' inputs for one nodule, computed once, and identically in training and inference."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lesioncad.algorithms.shape import compute_shape_features
from lesioncad.images.grid import FloatArray
from lesioncad.images.measurements import compute_volume_mm3, get_slice_thickness_mm
from lesioncad.images.volume import Mask, Volume, crop_to_bounding_box
from lesioncad.lung.classification.features import compute_margin_features, compute_size_features
from lesioncad.lung.classification.margin import MarginMaps, compute_margin_maps
from lesioncad.lung.classification.slices import NoduleImages, extract_nodule_images
from lesioncad.lung.classification.spike_encoding import compute_sector_features
from lesioncad.lung.measurement.density import DensityMeasurement, measure_density
from lesioncad.lung.measurement.diameters import NoduleDiameters, measure_diameters
from lesioncad.lung.measurement.kernel import normalise_kernel
from lesioncad.lung.measurement.mip import crop_nodule_region

KERNEL_NORMALISED_SETTING = "kernel_normalised"
"""The card setting of a classifier that was trained on images with a normalised kernel."""

_MIN_REGION_MARGIN_MM, _REGION_MARGIN_FRACTION = 12, 0.3


@dataclass(frozen=True)
class ClassifierInputs:
    mask: Mask
    """In canonical orientation, and cropped to its bounding box."""
    size: NoduleDiameters
    images: NoduleImages
    density_measurement: DensityMeasurement
    region: Volume
    """The scan around the mask, before the kernel is normalised."""

    @cached_property
    def without_kernel_normalisation(self) -> "ClassifierInputs":
        """The inputs of models whose card lacks KERNEL_NORMALISED_SETTING."""
        return replace(self, images=extract_nodule_images(self.region, self.mask))

    @cached_property
    def margin_maps(self) -> MarginMaps:
        return compute_margin_maps(self.images.slices)

    @cached_property
    def mip_margin_maps(self) -> MarginMaps:
        return compute_margin_maps(self.images.mip)

    @cached_property
    def size_features(self) -> FloatArray:
        axes = self.size.axial_axes
        return compute_size_features(compute_volume_mm3(self.mask), axes.long.length_mm, axes.short.length_mm)

    @cached_property
    def features(self) -> FloatArray:
        """Size and margin features of the slices. The projection's add no accuracy (docs/methods/lung.md)."""
        return np.concatenate([self.size_features, compute_margin_features(self.margin_maps)])

    @cached_property
    def sector_features(self) -> FloatArray:
        """The spiking classifier's input: the sector features of the slices, then those of the projection."""
        return np.hstack([compute_sector_features(self.margin_maps), compute_sector_features(self.mip_margin_maps)])

    @cached_property
    def anfis_inputs(self) -> FloatArray:
        """Log area in mm², log perimeter in mm, and eccentricity, on the image where the nodule is longest."""
        slice_axis, grid = self.size.plane.slice_axis, self.mask.grid
        slice_index = round(grid.map_lps_to_kji(self.size.axes.long.start_lps_mm)[slice_axis])
        height_mm, width_mm = np.delete(grid.spacing_kji_mm, slice_axis).tolist()
        shape = compute_shape_features(self.mask.voxels_kji.take(slice_index, slice_axis), height_mm / width_mm)
        area_mm2, perimeter_mm = shape["area_px2"] * width_mm**2, shape["perimeter_px"] * width_mm
        return np.array([np.log(area_mm2), np.log(perimeter_mm), shape["eccentricity"]])


def extract_classifier_inputs(ct: Volume, mask: Mask) -> ClassifierInputs:
    """Return the inputs for a non-empty `mask` on the grid of `ct`."""
    mask = crop_to_bounding_box(mask.to_canonical_orientation())
    extent_mm = float((mask.grid.spacing_kji_mm * mask.grid.shape_kji)[1:].max())
    region, _ = crop_nodule_region(ct, mask, max(_MIN_REGION_MARGIN_MM, _REGION_MARGIN_FRACTION * extent_mm))
    # The copy releases the scan, which a training set would otherwise keep in memory.
    region = region.replace_voxels(region.voxels_kji.copy())
    normalised, thickness_mm = normalise_kernel(region), get_slice_thickness_mm(ct)
    images = extract_nodule_images(normalised, mask)
    density = measure_density(normalised, mask, images.slices, thickness_mm)
    return ClassifierInputs(mask, measure_diameters(mask, thickness_mm), images, density, region)
