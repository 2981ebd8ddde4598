"""`lesioncad demo`: the three analyses, on phantoms with a known ground truth."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import lesioncad
from lesioncad.cli.case_options import validate_output_directory

if TYPE_CHECKING:
    from lesioncad.api.base import Reading


def add_arguments(parser: ArgumentParser) -> None:
    default = Path("lesioncad-demo")
    parser.add_argument("-o", "--output", type=Path, default=default, metavar="DIR", help=f"default: {default}")


def run_command(arguments: Namespace) -> None:
    validate_output_directory(arguments.output)
    for task, ground_truth, reading in _analyse_phantoms():
        report = reading.save(arguments.output / task)
        print(f"Drawn: {ground_truth}.\n{reading.impression}\nReport: {report.absolute()}\n", flush=True)


def _analyse_phantoms() -> Iterator[tuple[str, str, "Reading"]]:
    """Yield each task's name, a description of its phantom, and the reading."""
    from lesioncad.guidelines import tirads
    from lesioncad.images.measurements import compute_volume_mm3
    from lesioncad.lung.review import ChestReview, Setting
    from lesioncad.phantoms.abdomen import create_abdomen_phantom
    from lesioncad.phantoms.chest import create_chest_phantom
    from lesioncad.phantoms.neck import create_neck_phantom
    from lesioncad.thyroid.review import NoduleReview, Plane, Review

    chest = create_chest_phantom()
    sizes = ", ".join(f"{nodule.diameter_mm:g}" for nodule in chest.nodules)
    nodules = lesioncad.analyse_chest(chest.ct, chest.points_lps_mm).reviewed(ChestReview(Setting.SCREENING))
    yield "nodule", f"lung nodules of {sizes} mm", nodules

    abdomen = create_abdomen_phantom()
    ground_truth = (
        f"a liver of {compute_volume_mm3(abdomen.liver_mask) / 1000:.0f} mL with {len(abdomen.masks)} tumours"
    )
    yield "liver", ground_truth, lesioncad.analyse_liver(abdomen.ct)

    width_mm, height_mm = 17, 12
    neck = create_neck_phantom(width_mm, height_mm)
    worksheet = tirads.Worksheet(
        tirads.Composition.SOLID, tirads.Echogenicity.HYPOECHOIC, None, tirads.Margin.SMOOTH, ()
    )
    image = lesioncad.Ultrasound.from_pixels(neck.frame_yx[None])
    thyroid = lesioncad.analyse_thyroid(image, [neck.box_xyxy], pixel_mm=neck.pixel_mm)
    review = Review({1: NoduleReview(Plane.TRANSVERSE, worksheet=worksheet)})
    yield "thyroid", f"a solid, hypoechoic thyroid nodule of {width_mm} x {height_mm} mm", thyroid.reviewed(review)
