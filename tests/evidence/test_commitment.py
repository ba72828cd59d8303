import pytest

from flare.evidence.commitment import Opening, commit, verify_opening
from flare.evidence.errors import CommitmentError

PARTIES = {"service": "notary.test/0", "owner": "alice"}
OPENING = Opening.new(fingerprint_set=b"masks", secret_key=b"k" * 32)


def test_commitment_is_salted_and_its_opening_is_not_printed():
    again = Opening.new(fingerprint_set=b"masks", secret_key=b"k" * 32)
    assert commit(again, **PARTIES) != commit(OPENING, **PARTIES)
    assert repr(OPENING) == "Opening()"


@pytest.mark.parametrize(
    "change",
    [
        {"opening": OPENING.model_copy(update={"salt": bytes(32)})},
        {"opening": OPENING.model_copy(update={"secret_key": bytes(32)})},
        {"fingerprint_set": b"other masks"},
        {"owner": "mallory"},
        {"service": "notary.test/1"},
    ],
)
def test_only_the_committed_values_open_it(change):
    commitment = commit(OPENING, **PARTIES)
    reveal = {"opening": Opening.from_bytes(OPENING.to_bytes()), "fingerprint_set": b"masks"}
    verify_opening(commitment, **reveal | PARTIES)
    with pytest.raises(CommitmentError):
        verify_opening(commitment, **reveal | PARTIES | change)
