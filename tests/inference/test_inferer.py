import pytest
import torch

from warpseg import SliceInferer


@pytest.mark.parametrize("shape", [(5, 9), (16, 32), (17, 32), (29, 90)])
def test_patches_of_the_trained_size_cover_a_slice(shape):
    inferer, slices, seen = SliceInferer([16, 32], torch.device("cpu"), "fp32"), torch.rand(3, 1, *shape), []

    def network(patches):
        seen.append(patches)
        return torch.cat([patches, -patches], 1)

    torch.testing.assert_close(inferer(slices, network), torch.cat([slices, -slices], 1))
    assert torch.cat(seen).shape[1:] == (1, 16, 32)
    assert torch.cat(seen).numel() == 3 * inferer.work(shape)
