import numpy as np
import pytest

from lesioncad.errors import InputError
from lesioncad.io import video
from lesioncad.io.ultrasound import read_ultrasound
from Testing.helpers.ultrasound_files import write_video_clip

FRAMES = np.stack([np.full((48, 64), 40 * index + 30, np.uint8) for index in range(5)])


@pytest.mark.parametrize("suffix", ["avi", "mp4"])
def test_clip_frames_decode_in_any_order(tmp_path, suffix):
    clip = read_ultrasound(write_video_clip(tmp_path / f"clip.{suffix}", FRAMES))
    assert clip.grid.shape_kji == FRAMES.shape
    for index in (3, 4, 0, 2, 1):
        assert clip.get_frame(index).mean() == pytest.approx(FRAMES[index].mean(), abs=3)


def test_missing_decoder_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(video, "find_spec", lambda _name: None)
    with pytest.raises(InputError, match="Install the package av"):
        read_ultrasound(write_video_clip(tmp_path / "clip.avi", FRAMES))


def test_truncated_clip_is_rejected(tmp_path):
    file = write_video_clip(tmp_path / "clip.mp4", FRAMES)
    file.write_bytes(file.read_bytes()[:100])
    with pytest.raises(InputError, match="truncated or corrupt"):
        read_ultrasound(file)
