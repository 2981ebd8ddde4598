"""Conversion of a volume node to an `Ultrasound`. Slicer and the worker both import this module."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import override

import numpy as np

from lesioncad.errors import InputError
from lesioncad.images.grid import Grid
from lesioncad.images.study import Study
from lesioncad.images.ultrasound import CalibrationRegion, PixelLayout, Ultrasound
from lesioncad.models.card import ModelCard
from lesioncad.thyroid.findings import Method, ThyroidNodule
from lesioncad.worker.volume_data import VolumeData

NONLINEAR_TRANSFORM_MESSAGE = "A non-linear transform would bend the nodule's shape. Take it off the volume."


@dataclass(frozen=True)
class ImageFindings:
    """The findings of one image or cine, as the scene stores them."""

    shape_kji: tuple[int, ...]
    local_ijk_to_lps: list[list[float]]
    """As at the first segmentation, so that hardening a transform later does not rotate the beam axis."""
    layout: PixelLayout | None
    """The source file's, kept because a saved scene no longer names that file. None for NRRD and its like."""
    nodules: tuple[ThyroidNodule, ...] = ()
    methods: dict[int, Method] = field(default_factory=dict)
    """By label; a manually drawn mask has none."""
    cards: tuple[ModelCard, ...] = ()
    searched_frame: int | None = None

    @property
    def localGrid(self) -> Grid:
        return Grid(self.shape_kji, np.array(self.local_ijk_to_lps))

    def getNodule(self, label: int | None) -> ThyroidNodule | None:
        return next((nodule for nodule in self.nodules if nodule.label == label), None)


def computeScreenGrid(localGrid: Grid, worldGrid: Grid) -> Grid:
    """Return the (frame, y, x) grid in world coordinates. A parent transform never rotates the beam in the image."""
    screen = Ultrasound.from_pixels(np.broadcast_to(np.uint8(0), localGrid.shape_kji), localGrid.ijk_to_lps).screen_grid
    return Grid(screen.shape_kji, worldGrid.ijk_to_lps @ np.linalg.inv(localGrid.ijk_to_lps) @ screen.ijk_to_lps)


@dataclass(frozen=True, eq=False)
class _TransformedUltrasound(Ultrasound):
    local_grid: Grid = field(kw_only=True)

    @cached_property
    @override
    def screen_grid(self) -> Grid:
        return computeScreenGrid(self.local_grid, self.grid)


def createEmptyFindings(scan: VolumeData, sourceFile: Path | None) -> ImageFindings:
    """Return the findings of a new case. The calibration comes from the file's header, never the node's spacing."""
    from lesioncad.io.dicom.ultrasound import ULTRASOUND_MODALITIES, read_pixel_layout
    from lesioncad.io.volume_files import is_volume_file

    if (modality := readStudy(scan, sourceFile).modality) not in (None, *ULTRASOUND_MODALITIES):
        raise InputError(f"This volume is {modality}, not ultrasound. Choose an ultrasound image.")
    _frames, rows, columns = shape = scan.local_grid.shape_kji
    layout = read_pixel_layout(sourceFile, (rows, columns)) if sourceFile and not is_volume_file(sourceFile) else None
    return ImageFindings(shape, scan.local_grid.ijk_to_lps.tolist(), layout)


def readStudy(scan: VolumeData, sourceFile: Path | None) -> Study:
    """Return the study, also for a DICOM file that was loaded without the database."""
    from lesioncad.io.dicom.header import read_study_from_files

    return scan.study if scan.dicom_files or not sourceFile else read_study_from_files([sourceFile], scan.name)


def createUltrasound(scan: VolumeData, findings: ImageFindings) -> Ultrasound:
    if scan.nonlinear_map_kji is not None:
        raise InputError(NONLINEAR_TRANSFORM_MESSAGE)
    stored = Ultrasound.from_pixels(scan.voxels_kji, findings.localGrid.ijk_to_lps)
    layout = _convertLayoutToScreen(findings.layout, stored) if findings.layout else stored.layout
    return _TransformedUltrasound(stored.decode_frame, scan.grid, layout, local_grid=findings.localGrid)


def _convertLayoutToScreen(layout: PixelLayout, stored: Ultrasound) -> PixelLayout:
    """Convert `layout` from stored to screen order, which differ after a hardened flip or rotation."""

    def mapBoxToScreen(x0: int, y0: int, x1: int, y1: int) -> list[int]:
        kji = stored.screen_grid.map_lps_to_kji(stored.grid.map_kji_to_lps([[0, y0, x0], [0, y1, x1]]))
        return [max(0, round(coordinate)) for coordinate in np.sort(kji[:, :0:-1], axis=0).ravel()]

    x0, _y0, x1, _y1 = mapBoxToScreen(0, 0, 1, 0)
    isRotated = x0 == x1  # A stored row runs down the screen.
    regions = []
    for region in layout.regions:
        x0, y0, x1, y1 = mapBoxToScreen(*region.box)
        width_mm, height_mm = (region.pixel_width_mm, region.pixel_height_mm)[:: -1 if isRotated else 1]
        regions.append(CalibrationRegion((x0, y0, x1, y1), width_mm, height_mm))
    return replace(layout, regions=tuple(regions), pixel_aspect=layout.pixel_aspect ** (-1 if isRotated else 1))
