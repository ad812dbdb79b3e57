import numpy as np

from core.policy.features import Outlook


def made_up_outlook(size, count=7, seed=0):
    """What a belief might say of a pool. Variable 0 is the target."""
    generator, each = np.random.default_rng(seed), np.arange(size)
    sets = generator.random((count, size)) < 0.4
    sets[:, 0], sets[np.arange(count), generator.integers(1, size, count)] = False, True
    return Outlook(
        gains=generator.normal(size=(count, 1))
        + generator.random((count, 1)) * generator.normal(size=(count, 16)),
        noise=np.array(0.5),
        sets=sets,
        values=generator.normal(size=(count, size)),
        fresh=np.arange(count) % 2 == 0,
        edges=generator.random((size, size)) * (1 - np.eye(size)) / 2,
        ancestors=generator.random(size),
        present=each >= 0,
        knobs=each > 0,
        target=each == 0,
        tried=1.0 * generator.integers(3, size=size),
        rows=30,
        trials_done=4,
        trials_left=6,
        aim=0.5,
    )
