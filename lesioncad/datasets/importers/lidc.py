"""LIDC-IDRI (Armato et al. 2011): DICOM series, and XML files at any depth that name their series UID."""

import re
from pathlib import Path

import numpy as np
from scipy.sparse.csgraph import connected_components

from lesioncad.datasets.ground_truth import (
    FINDINGS_FILE,
    IGNORED_FILE,
    MIN_AGREEING_READERS,
    compute_equivalent_diameter_mm,
    find_deepest_point,
)
from lesioncad.datasets.importers.lidc_xml import (
    RATING_NAMES,
    ReaderAnnotation,
    SeriesAnnotation,
    map_mark_to_lps,
    rasterise_annotation,
    read_series_annotation,
)
from lesioncad.datasets.importers.nodule_crops import add_nodule_crop
from lesioncad.datasets.importers.writer import DatasetWriter, TableCell, build_identity_columns, find_files
from lesioncad.errors import InputError
from lesioncad.images import measurements
from lesioncad.images.masks import compute_mask_dice
from lesioncad.images.volume import Mask, Volume, create_label_map, crop_to_bounding_box
from lesioncad.io.ct import read_ct
from lesioncad.io.dicom.header import read_dicom_dataset, suppress_dicom_warnings

CREDIT = "LIDC-IDRI (Armato et al. 2011), CC BY 3.0"
type ReaderMasks = list[tuple[ReaderAnnotation, Mask]]


def import_dataset(source_directory: Path, writer: DatasetWriter) -> None:
    annotations: dict[str, dict[Path, SeriesAnnotation]] = {}
    for file in find_files(source_directory, "*.xml"):
        with writer.skip_on_input_error(file.name):
            if annotation := read_series_annotation(file):
                annotations.setdefault(annotation.series_uid, {})[file] = annotation
    series = [
        (uid, directory) for uid, directory in _find_series_directories(source_directory).items() if uid in annotations
    ]
    if not series:
        raise InputError(
            f"{source_directory} holds no DICOM series with its LIDC XML file. Put both anywhere inside it."
        )
    for uid, directory in writer.iterate_with_progress(series):
        with writer.skip_on_input_error(str(directory.relative_to(source_directory))):
            first, *others = annotations[uid].values()
            if any(other != first for other in others):
                names = ", ".join(file.name for file in annotations[uid])
                raise InputError(f"Its XML files differ: {names}. Keep the corrected one.")
            _add_scan(writer, directory, read_ct(directory, uid), first)


def _find_series_directories(source_directory: Path) -> dict[str, Path]:
    """Map series UIDs to directories. The archive has one series per directory, so one header is read in each."""
    file_by_directory = {file.parent: file for file in find_files(source_directory, "*.dcm")}
    with suppress_dicom_warnings():
        headers = {directory: read_dicom_dataset(file) for directory, file in file_by_directory.items()}
    return {str(header.get("SeriesInstanceUID")): directory for directory, header in headers.items() if header}


def _add_scan(writer: DatasetWriter, directory: Path, ct: Volume, annotation: SeriesAnnotation) -> None:
    patient = re.sub(r"[^\w-]", "_", ct.study.patient_id or directory.name)
    earlier_scan_count = sum(row["patient"] == patient for row in writer.tables["chest/cases.csv"])
    scan_id = f"{patient}.{earlier_scan_count + 1}" if earlier_scan_count else patient
    marks = [map_mark_to_lps(mark, ct.grid) for mark in annotation.point_marks]
    masks: list[tuple[int, Mask]] = []
    for nodule in _group_by_nodule(
        [
            (reader_annotation, rasterise_annotation(reader_annotation, ct.grid))
            for reader_annotation in annotation.reader_annotations
        ]
    ):
        reader_bits, consensus_mask, ratings = _combine_readers(ct, nodule)
        reader_count = len({reader_annotation.reader for reader_annotation, _ in nodule})
        masks.append((label := len(masks) + 1, consensus_mask))
        finding: dict[str, TableCell] = {"id": scan_id, "label": label, "readers": reader_count}
        finding["centre"], finding["diameter_mm"] = (
            measurements.compute_centre_lps_mm(consensus_mask),
            [compute_equivalent_diameter_mm(consensus_mask)],
        )
        writer.tables[f"chest/{FINDINGS_FILE}"].append(
            {**finding, "point": find_deepest_point(consensus_mask), **ratings}
        )
        if reader_count >= MIN_AGREEING_READERS:
            add_nodule_crop(
                writer,
                build_identity_columns(f"{scan_id}-{label}", patient),
                ct,
                reader_bits,
                consensus_mask,
                {"readers": reader_count, **ratings},
            )
    truth = writer.write_volume(f"chest/{scan_id}-nodules.nrrd", create_label_map(ct.grid, masks))
    writer.tables["chest/cases.csv"].append(
        build_identity_columns(scan_id, patient) | {"input": directory, "truth": truth}
    )
    writer.tables[f"chest/{IGNORED_FILE}"] += [{"id": scan_id, "centre": point, "diameter_mm": -1} for point in marks]
    writer.tables.setdefault(f"chest/{FINDINGS_FILE}", [])


def _group_by_nodule(reader_masks: ReaderMasks) -> list[ReaderMasks]:
    """Group overlapping masks, because the XML does not state which annotations belong to one nodule."""
    reader_masks = [(reader_annotation, mask) for reader_annotation, mask in reader_masks if mask.voxels_kji.size]
    overlaps = np.array([compute_mask_dice(one, other) > 0 for _, one in reader_masks for _, other in reader_masks])
    count, groups = connected_components(overlaps.reshape(len(reader_masks), len(reader_masks)))
    return [[reader_masks[index] for index in np.flatnonzero(groups == group)] for group in range(count)]


def _combine_readers(ct: Volume, nodule: ReaderMasks) -> tuple[Volume, Mask, dict[str, TableCell]]:
    """Return the readers' masks as bits, their consensus mask, and their ratings in bit order.

    A reader who segmented two nodules where another segmented one counts once, with the larger one's ratings.
    """
    annotation_by_reader = {
        reader_annotation.reader: reader_annotation
        for reader_annotation, _ in sorted(nodule, key=lambda entry: entry[1].voxels_kji.sum())
    }
    readers, boxes = sorted(annotation_by_reader), [ct.grid.get_covering_box(mask.grid) for _, mask in nodule]
    union_box = tuple(
        slice(min(axis_slice.start for axis_slice in axis), max(axis_slice.stop for axis_slice in axis))
        for axis in zip(*boxes, strict=True)
    )
    grid = ct.grid.crop_to_box(union_box)
    masks = [
        create_label_map(
            grid, [(1, mask) for reader_annotation, mask in nodule if reader_annotation.reader == reader]
        ).voxels_kji
        for reader in readers
    ]
    reader_bits = Volume(np.packbits(masks, axis=0, bitorder="little")[0], grid.ijk_to_lps)
    consensus_mask = crop_to_bounding_box(reader_bits.replace_voxels(np.sum(masks, axis=0) >= min(2, len(readers))))
    ratings = [annotation_by_reader[reader].ratings for reader in readers]
    return (
        reader_bits,
        consensus_mask,
        {name: [entry[name] for entry in ratings if name in entry] for name in RATING_NAMES},
    )
