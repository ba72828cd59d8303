import pytest

from flare.app.sealing import KeyRing, create_key_ring, load_key_ring
from flare.evidence.errors import EvidenceError, SealError


def test_rotation_keeps_old_data_readable_until_it_is_resealed():
    ring = KeyRing.generate()
    sealed = ring.seal(b"secret masks", context="set 1")
    assert b"secret" not in sealed
    assert sealed != ring.seal(b"secret masks", context="set 1")
    rotated = KeyRing.parse(ring.rotated().to_text())
    resealed = rotated.reseal(sealed, context="set 1")
    assert rotated.without_old_keys().unseal(resealed, context="set 1") == b"secret masks"
    with pytest.raises(SealError, match="not in the key ring"):
        rotated.without_old_keys().unseal(sealed, context="set 1")


def test_any_damage_or_another_name_is_refused():
    ring = KeyRing.generate()
    sealed = ring.seal(b"masks", context="set 1")
    for place in range(len(sealed)):
        flipped = sealed[:place] + bytes([sealed[place] ^ 1]) + sealed[place + 1 :]
        for damaged in (flipped, sealed[:place]):
            with pytest.raises(SealError, match="set 1"):
                ring.unseal(damaged, context="set 1")
    with pytest.raises(SealError, match="another name"):
        ring.unseal(sealed, context="set 2")


def test_ring_file_is_never_made_by_loading_nor_replaced(tmp_path):
    path = tmp_path / "ring"
    with pytest.raises(SealError, match="missing"):
        load_key_ring(path)
    ring = create_key_ring(path)
    with pytest.raises(EvidenceError, match="exists"):
        create_key_ring(path)
    assert load_key_ring(path) == ring
    assert repr(ring) == "KeyRing()"


@pytest.mark.parametrize("text", ["", "QUJD", "not-base64!"])
def test_unusable_ring_is_refused(text):
    with pytest.raises(SealError):
        KeyRing.parse(text)
