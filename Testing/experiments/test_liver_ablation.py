import shutil

from lesioncad.cli.main import main
from lesioncad.datasets.importers.writer import DatasetWriter
from lesioncad.experiments import liver_ablation
from lesioncad.images.volume import create_label_map
from lesioncad.io.csv_tables import read_csv_table
from lesioncad.models.store import SHIPPED_MODEL_DIRECTORY
from lesioncad.phantoms.abdomen import create_abdomen_phantom


def test_each_patient_is_scored_once_by_networks_not_trained_on_it(tmp_path, monkeypatch):
    abdomen, write_volume = create_abdomen_phantom(spacing_kji_mm=(5, 3, 3)), DatasetWriter(tmp_path).write_volume
    training_ids_by_fold = {}
    write_volume("ct.nrrd", abdomen.ct)
    write_volume(
        "truth.nrrd",
        create_label_map(abdomen.ct.grid, [(1, abdomen.liver_mask), *((2, mask) for mask in abdomen.masks)]),
    )
    (tmp_path / "cases.csv").write_text("id,input,truth\na,ct.nrrd,truth.nrrd\nb,ct.nrrd,truth.nrrd")

    def copy_shipped_model(config, cases, _block):
        training_ids_by_fold.setdefault(config.output_directory.parent.name, {})[config.output_directory.name] = {
            case.id for case in cases
        }
        shutil.copytree(SHIPPED_MODEL_DIRECTORY / config.output_directory.name, config.output_directory)
        config.work_directory.mkdir()

    def score_held_out_case(case, config, score_case=liver_ablation.liver.score_liver_case):
        fold = training_ids_by_fold[config.models.custom_directory.name]
        assert case.id not in fold["liver"] | fold["liver-tumours"]
        return score_case(case, config)

    monkeypatch.setattr(liver_ablation, "train_liver_network_on_cases", copy_shipped_model)
    monkeypatch.setattr(liver_ablation, "train_tumour_network_on_cases", copy_shipped_model)
    monkeypatch.setattr(liver_ablation.liver, "score_liver_case", score_held_out_case)
    assert main(["compare", "liver", tmp_path / "cases.csv", "-o", tmp_path / "out"]) == 0
    assert sorted(training_ids_by_fold) == ["inception-1", "inception-2", "plain-1", "plain-2"]
    assert [row["id"] for row in read_csv_table(tmp_path / "out/liver-by-case.csv")] == ["a", "b"] * 3
    dice = read_csv_table(tmp_path / "out/liver.csv", "figure")[0]
    assert min(float(dice[column]) for column in ("plain u-net", "ours", "ours with crf")) > 0.85
