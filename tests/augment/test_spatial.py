import torch

from warpseg import RandomAffine, RandomIntensity, RandomTurn


def positions(count, height, width):
    grid = torch.stack(torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij")).expand(
        count, 2, -1, -1
    )
    torch.manual_seed(0)
    return {"image": grid.float(), "label": grid[:, :1], "spacing": torch.ones(count, 2)}


def jacobians(image):
    return torch.stack([image[:, :, 9, 8] - image[:, :, 8, 8], image[:, :, 8, 9] - image[:, :, 8, 8]], 2)


def test_affine_rotates_and_scales_but_never_mirrors_or_shears():
    after = RandomAffine([16, 24])(positions(200, 40, 64))
    jacobian = jacobians(after["image"])
    assert (jacobian.det() > 0).all()
    torch.testing.assert_close(jacobian @ jacobian.mT, after["spacing"].square().diag_embed(), atol=1e-3, rtol=0)
    assert (after["image"][:, :1] - after["label"]).abs().max() <= 0.501


def test_affine_without_range_is_a_centre_crop():
    before = positions(1, 20, 30)
    torch.testing.assert_close(RandomAffine([10, 12], 0, 1)(before)["image"], before["image"][..., 5:15, 9:21])


def test_published_augmentation_has_the_published_shares():
    jacobian = jacobians(RandomTurn()(positions(2000, 16, 16))["image"])
    untouched = (jacobian - torch.eye(2)).abs().amax((1, 2)) < 1e-4
    assert abs((jacobian.det() < 0).float().mean() - 0.5) < 0.04
    assert abs(untouched.float().mean() - 0.25) < 0.04


def test_intensity_keeps_labels_and_blank_slices():
    before = positions(2, 8, 8) | {"image": torch.full((2, 1, 8, 8), -2.0)}
    after = RandomIntensity()(before)
    assert torch.equal(after["image"], before["image"])
    assert torch.equal(after["label"], before["label"])
