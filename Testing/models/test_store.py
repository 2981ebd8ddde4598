import json
import shutil

import pytest

from lesioncad.errors import InputError
from lesioncad.models.names import MODEL_NAMES_BY_TASK
from lesioncad.models.store import SHIPPED_MODEL_DIRECTORY, SHIPPED_MODELS, ModelStore
from lesioncad.training.registry import TRAINERS
from Utilities.archive import validate_shipped_models

MODEL_NAMES = [name for names in MODEL_NAMES_BY_TASK.values() for name in names]


@pytest.fixture
def custom_locator(tmp_path):
    return shutil.copytree(SHIPPED_MODEL_DIRECTORY / "liver-locator", tmp_path / "liver-locator")


def edit_card(directory, **changes):
    path = directory / "card.json"
    path.write_text(json.dumps(json.loads(path.read_text("utf-8")) | changes))


def test_every_model_is_shipped_and_credits_its_data():
    assert sorted(directory.name for directory in SHIPPED_MODEL_DIRECTORY.iterdir()) == sorted(MODEL_NAMES)
    for name in MODEL_NAMES:
        assert SHIPPED_MODELS.load_card(name).name == name
        assert any(
            source in SHIPPED_MODELS.load_card(name).data for source in ("LIDC-IDRI", "LiTS", "3D-IRCADb", "DDTI")
        )


def test_the_weights_stay_under_30_mb():
    assert sum(path.stat().st_size for path in SHIPPED_MODEL_DIRECTORY.rglob("*.*")) < 30e6


def test_custom_directory_overrides_only_the_models_it_contains(custom_locator):
    edit_card(custom_locator, version="ours")
    models = ModelStore(custom_locator.parent)
    assert models.load_card("liver-locator").version == "ours"
    assert models.load_card("liver") == SHIPPED_MODELS.load_card("liver")


def test_directory_without_models_is_rejected(tmp_path):
    with pytest.raises(InputError, match="holds no model"):
        ModelStore(tmp_path)


def test_error_names_a_corrupt_network_file(custom_locator):
    (custom_locator / "network.onnx").write_bytes(b"truncated")
    with pytest.raises(InputError, match=r"network\.onnx cannot be used"):
        ModelStore(custom_locator.parent).load_network("liver-locator")


def test_card_of_a_newer_format_is_rejected(custom_locator):
    edit_card(custom_locator, format_version=2)
    with pytest.raises(InputError, match="newer LesionCAD"):
        ModelStore(custom_locator.parent).load_card("liver-locator")


def test_every_model_has_a_trainer():
    assert list(TRAINERS) == MODEL_NAMES


@pytest.mark.parametrize("name", ["previous-1", "liver-cases.work"])
def test_archive_builder_rejects_training_leftovers_among_the_shipped_models(custom_locator, name):
    validate_shipped_models(custom_locator.parent)
    custom_locator.with_name(name).mkdir()
    with pytest.raises(SystemExit, match=name):
        validate_shipped_models(custom_locator.parent)
