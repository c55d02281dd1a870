import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from warpseg.networks.lanes import Lanes


@pytest.fixture(autouse=True)
def four_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(4)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize(("count", "passes"), [(1, [(1, 4)]), (3, [(3, 4)]), (2, [(1, 2)] * 2), (9, [(4, 2), (5, 2)])])
@pytest.mark.parametrize("lowered", [False, True])
def test_lanes_share_the_threads_and_keep_the_order_and_the_precision(count, passes, lowered):
    network, images, seen = torch.nn.Linear(1, 3), torch.rand(count, 5, 1), []
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16, enabled=lowered):
        expected = network(images)
        network.register_forward_hook(lambda _, __, out: seen.append((len(out), torch.get_num_threads(), out.dtype)))
        result = Lanes(network)(images)
    torch.testing.assert_close(result, expected)
    assert sorted(seen) == [(*one, expected.dtype) for one in passes]
    assert not result.requires_grad
    assert torch.get_num_threads() == 4


def test_a_thread_that_starts_during_a_pass_gets_all_the_threads():
    def count_of_a_new_thread(half):
        time.sleep(0.5)
        with ThreadPoolExecutor(1) as pool:
            return half * pool.submit(torch.get_num_threads).result()

    assert Lanes(count_of_a_new_thread)(torch.ones(2)).tolist() == [4, 4]


def test_a_fault_in_the_other_lane_is_raised_and_the_threads_come_back():
    with pytest.raises(IndexError):
        Lanes(torch.nn.Embedding(2, 2))(torch.tensor([0, 5]))
    assert torch.get_num_threads() == 4
