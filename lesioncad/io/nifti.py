"""Reading NIfTI-1 without ITK, which hides contradictory geometry and reads NaN or a truncated end as 0 HU."""

import gzip
import itertools
import math
from io import BufferedIOBase
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lesioncad.errors import InputError
from lesioncad.images.grid import FloatArray
from lesioncad.images.study import NiftiGeometry

_HEADER_SIZE = 348
_FIELDS: Any = {
    "sizeof_hdr": ("i4", 0),
    "dim": ("8i2", 40),
    "datatype": ("i2", 70),
    "pixdim": ("8f4", 76),
    "vox_offset": ("f4", 108),
    "rescale": ("2f4", 112),
    "xyzt_units": ("u1", 123),
    "qform_code": ("i2", 252),
    "sform_code": ("i2", 254),
    "quatern": ("3f4", 256),
    "qoffset": ("3f4", 268),
    "srow": ("(3,4)f4", 280),
    "magic": ("S4", 344),
}
_DTYPES = {2: "u1", 4: "i2", 8: "i4", 16: "f4", 64: "f8", 256: "i1", 512: "u2", 768: "u4", 1024: "i8", 1280: "u8"}
_CHANNEL_COUNTS = {128: 3, 2304: 4}
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}
_SPACING_TOLERANCE = 0.01


class NiftiFile:
    """A file's header. Methods raise ValueError, KeyError or EOFError if the file is corrupt."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._open_stream() as stream:
            content = stream.read(_HEADER_SIZE)
        self._byte_order: Any = "<" if int.from_bytes(content[:4], "little") == _HEADER_SIZE else ">"
        self._header: Any = np.frombuffer(content, np.dtype(_FIELDS).newbyteorder(self._byte_order), 1)[0]
        if content[4:7] == b"n+2":
            raise InputError(f"{path.name} is NIfTI-2, which is unsupported. Save it as NIfTI-1 or NRRD.")
        dimensions = self._header["dim"].tolist()
        self.size: tuple[int, ...] = (*dimensions[1 : dimensions[0] + 1],)
        if self._header["magic"] != b"n+1" or min(self.size) < 1:
            raise ValueError("The NIfTI header has a wrong magic string or size.")
        if channel_count := _CHANNEL_COUNTS.get(int(self._header["datatype"])):
            self.size = (*self.size, 1, channel_count)

    def read_voxels(self) -> NDArray[Any]:
        """Return the rescaled values, indexed (k, j, i) after any further dimensions."""
        voxels: NDArray[Any] = np.empty(self.size[::-1], _DTYPES[int(self._header["datatype"])])
        with self._open_stream() as stream:
            stream.seek(max(int(self._header["vox_offset"]), _HEADER_SIZE + 4))
            planes = voxels.reshape(-1, self.size[1] * self.size[0])
            if any(stream.readinto(plane.data.cast("B")) < plane.nbytes for plane in planes):
                raise EOFError
            stream.read(1)  # At the end of its stream, gzip compares the checksum.
        if not voxels.dtype.newbyteorder(self._byte_order).isnative:
            voxels.byteswap(inplace=True)
        slope, intercept = np.nan_to_num(self._header["rescale"], posinf=0, neginf=0).tolist()
        if slope == 0 or (slope, intercept) == (1, 0):
            return voxels
        return np.asarray(voxels.astype(np.float32) * slope + intercept)

    def compute_ijk_to_lps(self, geometry: NiftiGeometry | None) -> FloatArray:
        """Return the matrix of `geometry`. With None, raise InputError unless sform, qform and pixdim agree."""
        name, pixdim = self._path.name, np.abs(self._header["pixdim"][1:4]).astype(float)
        sform = self._header["srow"].astype(float) if self._header["sform_code"] > 0 else None
        qform = self._compute_qform(pixdim) if self._header["qform_code"] > 0 else None
        if sform is None and qform is None:
            raise InputError(f"{name} has no orientation (qform or sform). Convert it again from its DICOM.")
        matrix = (
            qform if geometry == NiftiGeometry.QFORM or (sform is None and geometry != NiftiGeometry.SFORM) else sform
        )
        if matrix is None:
            raise InputError(f"{name} has no {geometry}. Choose another value for --nifti-geometry.")
        if geometry == NiftiGeometry.PIXDIM:
            matrix[:, :3] *= pixdim / np.linalg.norm(matrix[:, :3], axis=0)
        elif not geometry and sform is not None and (contradiction := self._find_contradiction(sform, qform, pixdim)):
            raise InputError(
                f"The header of {name} contradicts itself: {contradiction}. "
                "Choose the right one with --nifti-geometry, or convert the DICOM again."
            )
        mm_per_unit = _MM_PER_UNIT.get(int(self._header["xyzt_units"]) % 8, 1)
        return np.vstack([matrix * [[-1], [-1], [1]] * mm_per_unit + 0.0, [0, 0, 0, 1]])

    def _open_stream(self) -> BufferedIOBase:
        return gzip.open(self._path) if self._path.suffix.lower() == ".gz" else self._path.open("rb")

    def _compute_qform(self, pixdim: FloatArray) -> FloatArray:
        vector = self._header["quatern"].astype(float)
        # A half turn has a scalar part of 0, which float32 rounding would make a small rotation.
        scalar = math.sqrt(remainder) if (remainder := 1 - vector @ vector) > 1e-7 else 0
        cross_matrix = np.cross(np.eye(3), vector)
        rotation = np.eye(3) + 2 * (scalar * cross_matrix + cross_matrix @ cross_matrix) / (scalar**2 + vector @ vector)
        handedness = -1 if self._header["pixdim"][0] < 0 else 1
        return np.column_stack([rotation * pixdim * [1, 1, handedness], self._header["qoffset"]])

    def _find_contradiction(self, sform: FloatArray, qform: FloatArray | None, pixdim: FloatArray) -> str | None:
        """Gantry tilt is no contradiction: only the sform can express it, and pixdim may be measured across it."""
        spacing = np.linalg.norm(sform[:, :3], axis=0)
        if not (np.isfinite(sform).all() and spacing.all()):
            return "its sform is empty or not finite, unlike its qform or pixdim"
        tilt_cosine = abs(np.linalg.det(sform[:, :3])) / spacing.prod()
        ratios = pixdim / spacing
        if not np.all((ratios > tilt_cosine - _SPACING_TOLERANCE) & (ratios < 1 + _SPACING_TOLERANCE)):
            sizes = [" x ".join(f"{size:.3g}" for size in sizes) for sizes in (spacing, pixdim)]
            return f"the voxel size is {sizes[0]} in its sform, and {sizes[1]} in its pixdim" + (
                "" if qform is None else " and qform"
            )
        if qform is None:
            return None
        if tilt_cosine < 1 - 1e-5:
            cosines = (sform[:, :3] / spacing * qform[:, :3] / pixdim).sum(axis=0)
            return None if cosines.min() > tilt_cosine - 0.01 else "its sform and qform give different orientations"
        corners = np.array(list(itertools.product(*((0, size - 1) for size in self.size[:3]), [1])))
        distance = np.linalg.norm(corners @ (sform - qform).T, axis=1).max()
        return None if distance <= spacing.max() else f"its sform and qform place voxels up to {distance:.0f} mm apart"
