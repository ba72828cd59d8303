import hashlib
import io

import numpy as np
import pytest

from flare.core.envs import recordings
from flare.core.envs.recordings import from_bytes, read_observations, to_bytes
from flare.errors import FlareError

STATES = np.random.default_rng(0).standard_normal((600, 3), dtype=np.float32)
FRAMES = np.random.default_rng(0).integers(256, size=(600, 2, 6, 6), dtype=np.uint8)


def written(save, *arrays, **options):
    save(file := io.BytesIO(), *arrays, **options)
    return file.getvalue()


def table(header="", row="{1},{2},{3}", end="\n"):
    lines = [row.format(at, *map(str, state)) for at, state in enumerate(STATES)]
    return end.join([*filter(None, [header]), *lines, ""]).encode()


def changed(value):
    states = STATES.astype(np.float64)
    states[7, 1] = value
    return states


FORMS = {
    "npy": written(np.save, STATES),
    "float64 by columns": written(np.save, np.asfortranarray(STATES, ">f8")),
    "rollout": written(np.save, STATES.reshape(150, 4, 3)),
    "repeats": written(np.save, np.concatenate([STATES, STATES[::-1]])),
    "npz": written(np.savez, STATES),
    "buffer": written(np.savez_compressed, actions=STATES + 1, obs=STATES, next_obs=-STATES),
    "savetxt": written(np.savetxt, STATES, header="x y z"),
    "plain": table(),
    "windows": b"\xef\xbb\xbf" + table("x,y,z", end="\r\n"),
    "pandas": table(",0,1,2", "{0},{1},{2},{3}"),
    "pandas without index": table("0,1,2"),
    "pandas without header": table("", "{0},{1},{2},{3}"),
    "decimal commas": table("x;y;z", "{1};{2};{3}").replace(b".", b","),
    "title": table("Run 7\n\nx\ty\tz", "{1}\t{2}\t{3}"),
    "log": table("obs_0,obs_1,obs_2,action,reward", "{1},{2},{3},1,0.5"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_bytes(form):
    assert to_bytes(read_observations(FORMS[form], name="file")) == to_bytes(STATES)


@pytest.mark.parametrize("saved", [FRAMES, FRAMES.reshape(300, 2, 2, 6, 6), FRAMES.astype(float)])
def test_frames_stay_frames(saved):
    frames = from_bytes(to_bytes(read_observations(written(np.save, saved), name="file")))
    np.testing.assert_array_equal(frames, FRAMES, strict=True)


def test_stored_form_never_changes():
    stored = to_bytes(np.arange(6, dtype=np.float32).reshape(2, 3))
    assert hashlib.sha256(stored).hexdigest()[:16] == "47d9cb788e60cfff"


FAULTS = [
    (written(np.save, STATES[:499]), "too few observations: 499 distinct"),
    (written(np.save, np.tile(STATES[:9], (99, 1))), "too few observations: 9 distinct"),
    (written(np.save, np.ones((600, 3))), "is constant"),
    (written(np.save, STATES[:, 0]), r"wrong shape.*\(600,\)"),
    (written(np.save, changed(np.nan)), "NaN.*observation 8 "),
    (written(np.save, changed(1e300)), "infinite"),
    (written(np.save, changed(-3.4e38)), r"beyond ±1e\+15.*observation 8 and in 1 in all"),
    (written(np.save, STATES * 1e20), "beyond.*observation 1 and in 600 in all"),
    (written(np.save, STATES.astype(object)), "holds objects"),
    (written(np.save, STATES)[:-1], "cut short"),
    (written(np.savez, STATES)[:-30], "cut short"),
    (written(np.savez, a=STATES, b=STATES), "several arrays.*'a', 'b'"),
    (table() + b"1,2\n", "line 601 has 2 values"),
    (table() + b"1,,2\n", "missing values"),
    (table() + b"1,two,3\n", "'two' in line 601"),
    (b"x,y,z\nn/a,1,2\n" + table(), "'n/a' in line 2"),
    (b"x,y\n", "wrong shape"),
    (b"", "is empty"),
    (b"\x80\x04\x95", r"not \.npy, \.npz or CSV"),
]


@pytest.mark.parametrize(("data", "cause"), FAULTS, ids=[cause for _, cause in FAULTS])
def test_refusal_names_the_file_and_the_cause(data, cause):
    with pytest.raises(FlareError, match=f"^states .*{cause}"):
        read_observations(data, name="states")


def test_limit_holds_for_what_a_zip_would_unpack(monkeypatch):
    monkeypatch.setattr(recordings, "MAX_RECORDING_BYTES", 2**20)
    with pytest.raises(FlareError, match="limit of 1 MiB"):
        read_observations(written(np.savez_compressed, np.zeros((2**18, 2))), name="states")
