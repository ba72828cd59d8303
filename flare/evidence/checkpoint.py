"""Checkpoints: the log's size and root as a C2SP signed note (signed-note, tlog-checkpoint)."""

import hashlib
import re
from dataclasses import dataclass

from flare.evidence.encoding import decode_base64, encode_base64
from flare.evidence.errors import FormatError, SignatureError
from flare.evidence.keys import PrivateKey, PublicKey, key_id, signature_holds
from flare.evidence.merkle import HASH_BYTES, verify_consistency
from flare.evidence.records import Bytes32, Count, Record

_ED25519 = b"\x01"
_MAX_NOTE_CHARS = 2**17
_NAME = r"[^\s+\x00-\x1f\x7f-\x9f\ud800-\udfff]{1,512}"
_TEXT = re.compile(rf"({_NAME})\n(0|[1-9][0-9]{{0,14}})\n(\S+)\n(?:[^\x00-\x1f\ud800-\udfff]+\n)*")
_SIGNATURE_LINE = re.compile(rf"— ({_NAME}) (\S+)")


@dataclass(frozen=True)
class Checkpoint:
    """A parsed note. Nothing in it counts until `verify` has passed."""

    origin: str
    size: int
    root: bytes
    note: str

    def signed_by(self, key: PublicKey) -> bool:
        """Signatures of other keys, such as a witness's, are ignored."""
        text, lines = _split(self.note)
        hint = _key_hint(self.origin, key)
        ours = [data[4:] for name, data in lines if (name, data[:4]) == (self.origin, hint)]
        return bool(ours) and all(signature_holds(key, data, text.encode()) for data in ours)

    def verify(self, key: PublicKey) -> None:
        if not self.signed_by(key):
            raise SignatureError(f"The checkpoint has no valid signature of key {key_id(key)}.")


class ConsistencyProof(Record):
    """It needs no signature: it either joins two signed checkpoints or fails."""

    old_size: Count
    new_size: Count
    hashes: tuple[Bytes32, ...]


def service_identity(name: str, first_key: PublicKey) -> str:
    """The log's origin. It ends in the first key's id, so no other service can claim it."""
    origin = f"{name}/{key_id(first_key)}"
    if not name or not re.fullmatch(_NAME, origin):
        raise FormatError(
            f"The service's name {name[:80]!r} must be 1 to 447 characters, with no space or '+'."
        )
    return origin


def sign_checkpoint(key: PrivateKey, *, origin: str, size: int, root: bytes) -> Checkpoint:
    text = f"{origin}\n{size}\n{encode_base64(root)}\n"
    signature = _key_hint(origin, key.public_key()) + key.sign(text.encode())
    return parse_checkpoint(f"{text}\n— {origin} {encode_base64(signature)}\n")


def parse_checkpoint(note: str) -> Checkpoint:
    text, _ = _split(note)
    fields = _TEXT.fullmatch(text)
    if not fields or len(root := decode_base64(fields[3])) != HASH_BYTES:
        raise FormatError("A checkpoint must start with three lines: origin, size and root hash.")
    return Checkpoint(origin=fields[1], size=int(fields[2]), root=root, note=note)


def verify_extension(old: Checkpoint, new: Checkpoint, hashes: tuple[bytes, ...]) -> None:
    """Raises ProofError unless the new checkpoint's log starts with the old one's."""
    verify_consistency(
        hashes, old_size=old.size, old_root=old.root, new_size=new.size, new_root=new.root
    )


def verifier_key(origin: str, key: PublicKey) -> str:
    """The key as Go's `note` package and witnesses take it."""
    encoded = encode_base64(_ED25519 + key.public_bytes_raw())
    return f"{origin}+{_key_hint(origin, key).hex()}+{encoded}"


def _key_hint(name: str, key: PublicKey) -> bytes:
    return hashlib.sha256(name.encode() + b"\n" + _ED25519 + key.public_bytes_raw()).digest()[:4]


def _split(note: str) -> tuple[str, list[tuple[str, bytes]]]:
    """The signed text, and each signature with its key's name."""
    text, blank, tail = note.rpartition("\n\n")
    if len(note) > _MAX_NOTE_CHARS or not blank or not tail.endswith("\n"):
        raise FormatError("A checkpoint must be text, a blank line and signature lines.")
    signatures = []
    for line in tail[:-1].split("\n"):
        fields = _SIGNATURE_LINE.fullmatch(line)
        if not fields:
            raise FormatError("A signature line of the checkpoint is malformed.")
        signatures.append((fields[1], decode_base64(fields[2])))
    return text + "\n", signatures
