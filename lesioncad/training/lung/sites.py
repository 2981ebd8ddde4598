"""Positions at which patches are sampled, in mm from a volume's first voxel."""

import numpy as np
from scipy import ndimage

from lesioncad.training.augmentation.sampling import sample_mask_points
from lesioncad.training.lung.arrays import BackgroundScan, NoduleCrop


def find_seed_points(crop: NoduleCrop) -> np.ndarray:
    """Points anywhere in the nodule, most of them well inside, and its centroid."""
    mask, spacing_mm = crop.mask, crop.spacing_mm
    depth_mm = ndimage.distance_transform_edt(np.pad(mask, 1), spacing_mm)[1:-1, 1:-1, 1:-1]
    inner = sample_mask_points(depth_mm >= 0.4 * depth_mm.max(), spacing_mm, 200)
    centroids = np.tile(np.argwhere(mask).mean(axis=0) * spacing_mm, (len(inner), 1))
    return np.concatenate([inner, centroids, sample_mask_points(mask, spacing_mm, len(inner) // 2)])


def find_crop_vessels(crop: NoduleCrop) -> np.ndarray:
    """Local maxima in aerated lung, away from the nodule and from the crop's faces."""
    hu, spacing_mm = crop.hu, crop.spacing_mm
    usable = np.zeros(hu.shape, bool)
    usable[len(hu) // 4 : len(hu) - len(hu) // 4, 4:-4, 4:-4] = True
    usable &= ndimage.distance_transform_edt(crop.truth_percent == 0, spacing_mm) > 4
    usable &= ndimage.minimum_filter(hu, (1, 9, 9)) < -600
    smooth = ndimage.gaussian_filter(hu.astype(np.float32), 1.0 / spacing_mm, truncate=2)
    return sample_mask_points((smooth == ndimage.maximum_filter(smooth, 3)) & (smooth > -720) & usable, spacing_mm, 30)


def find_insertion_sites(scan: BackgroundScan) -> np.ndarray:
    """Aerated points: parenchymal, juxtavascular and juxtapleural."""
    hu = scan.hu_on_label_grid
    aerated = scan.lungs & (hu < -650) & (hu > -990) & ~scan.annotated
    juxtavascular = ndimage.maximum_filter(scan.lungs & (hu > -300), (1, 5, 5))
    juxtapleural = ndimage.maximum_filter(~scan.lungs, (1, 7, 7))
    regions = (scan.lungs, juxtavascular, juxtapleural)
    return np.concatenate([sample_mask_points(aerated & region, scan.label_spacing_mm, 4000) for region in regions])


def find_vessel_sites(scan: BackgroundScan) -> np.ndarray:
    """Dense points inside the lungs that no reader annotated."""
    interior = ndimage.minimum_filter(scan.lungs, (3, 5, 5)) & ~ndimage.maximum_filter(scan.annotated, 3)
    return sample_mask_points(interior & (scan.hu_on_label_grid > -350), scan.label_spacing_mm, 1500)


def find_background_sites(scan: BackgroundScan) -> np.ndarray:
    """Points in clear lung and in the tissue around the lungs."""
    hu = scan.hu_on_label_grid
    clear = (ndimage.maximum_filter(hu, (1, 3, 3)) < -720) & ~scan.annotated
    outside = ~ndimage.maximum_filter(scan.lungs | scan.annotated, (1, 3, 3)) & (hu > -200)
    return np.concatenate(
        [
            sample_mask_points(clear, scan.label_spacing_mm, 300),
            sample_mask_points(outside, scan.label_spacing_mm, 1200),
        ]
    )


def find_nodule_sites(scan: BackgroundScan) -> np.ndarray:
    """The centroid of each natural nodule."""
    labels = np.unique(scan.nodules[scan.nodules > 0])
    centroids = ndimage.center_of_mass(scan.nodules > 0, scan.nodules, labels) if labels.size else []
    return np.asarray(np.reshape(centroids, (-1, 3)) * scan.label_spacing_mm)
