import numpy as np

from cganalysis.geometry import allocation


def test_episodes_go_one_at_a_time_to_the_highest_loss():
    assert allocation.even(11, 3).tolist() == allocation.adaptive(11, [0, 0, 0]).tolist() == [4, 4, 3]
    random = np.random.default_rng(0)
    for _ in range(40):
        losses, collected = random.random(6) ** 4, random.integers(1, 6, 6)
        episodes, counts = collected.sum() + random.integers(0, 80), collected.copy()
        while counts.sum() < episodes:
            counts[np.argmax(losses * collected / counts)] += 1
        assert allocation.adaptive(episodes, losses, collected).tolist() == counts.tolist()
    assert allocation.adaptive(4 * 10**11, [3, 1]).tolist() == [3 * 10**11, 10**11]
