"""The fuzzer's targets, on a few hundred seeded changes to its seeds."""

import numpy as np
import pytest

from tests.fuzz.targets import TARGETS


def changed(data, rng):
    data = bytearray(data)
    for _ in range(rng.integers(1, 4)):
        at, source, length = *rng.integers(len(data), size=2), rng.integers(1, 9)
        match rng.integers(4):
            case 0:
                data[at] = rng.integers(256)
            case 1:
                data[at] ^= 1 << rng.integers(8)
            case 2:
                data[at : at + length] = data[source : source + length]
            case 3:
                del data[at : at + length]
    return bytes(data)


@pytest.mark.parametrize("name", TARGETS)
def test_changed_bytes_are_read_or_refused(name):
    (target, seeds), rng = TARGETS[name], np.random.default_rng(0)
    assert target(seeds()[0])
    outcomes = {target(changed(seed, rng)) for seed in seeds() for _ in range(60)}
    assert outcomes == {True, False}
