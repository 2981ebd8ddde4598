from lesioncad.training import registry
from Testing.cli.scans import run_cli


def test_retraining_backs_up_replaced_model(tmp_path, monkeypatch):
    card = tmp_path / "liver" / "card.json"
    card.parent.mkdir()
    card.write_text("old")
    monkeypatch.setattr(registry, "train_models", lambda *_: card.write_text("new"))
    assert run_cli("train liver cases.csv --only liver -o", tmp_path) == 0
    assert (tmp_path / "previous-1" / "liver" / "card.json").read_text() == "old"
