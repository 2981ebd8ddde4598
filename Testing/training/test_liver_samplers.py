import numpy as np
import pytest
import torch

from lesioncad.training.augmentation.acquisition import simulate_slice_thickness
from lesioncad.training.augmentation.sampling import to_device_tensor
from lesioncad.training.liver.samplers import LiverPatchSampler

SPACING_MM = (2.0, 1.5, 1.5)


@pytest.fixture(scope="module", params=[False, True])
def patches(request):
    """Patches of a homogeneous liver without tumours, which fills half of its scan."""
    truth = np.zeros((40, 60, 60), np.uint8)
    truth[:, :, :30] = 1
    scan = {"hu": np.where(truth, 100, 40), "truth": truth, "spacing_mm": np.array(SPACING_MM)}
    torch.manual_seed(0)
    scan_indices, centres_mm = to_device_tensor([0] * 64).long(), to_device_tensor([(40, 45, 35)] * 64)
    return LiverPatchSampler([scan], (16, 32, 32), SPACING_MM).sample_batch(
        scan_indices, centres_mm, deformation_mm=3, unconstrained_pose=request.param
    )


def test_synthetic_tumours_lie_in_the_liver_and_are_mostly_dark(patches):
    assert (patches.tumour_mask <= patches.liver_mask).all()
    contrasts_hu = [
        (hu[tumour > 0.9].mean() - parenchyma_hu).item()
        for hu, tumour, parenchyma_hu in zip(patches.hu, patches.tumour_mask, patches.parenchyma_hu, strict=True)
        if (tumour > 0.9).any()
    ]
    assert 32 < len(contrasts_hu) < 64
    assert 0.7 < np.mean(np.less(contrasts_hu, 0)) < 1


def test_parenchyma_hu_matches_the_augmented_patch(patches):
    healthy = (patches.liver_mask > 0.99) & (patches.tumour_mask < 0.01)
    errors_hu = [
        (hu[region].median() - parenchyma_hu).abs().item()
        for hu, region, parenchyma_hu in zip(patches.hu, healthy, patches.parenchyma_hu, strict=True)
        if region.sum() > 1000
    ]
    assert patches.parenchyma_hu.std() > 15
    assert np.median(errors_hu) < 3


def test_each_sample_is_blurred_by_its_own_slice_thickness():
    sheet = to_device_tensor(np.zeros((2, 1, 24, 1, 1)))
    sheet[:, :, 12] = 1
    thin, thick = simulate_slice_thickness(sheet, to_device_tensor([1, 4]))
    torch.testing.assert_close(thin, sheet[0])
    assert thick.sum().item() == pytest.approx(1, abs=0.05)
    assert thick.max().item() == pytest.approx(0.22, abs=0.05)
