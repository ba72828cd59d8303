"""RFC 9162 §2.1: the hashes of a Merkle tree, and the checking of its proofs."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence

from flare.evidence.errors import ProofError

HASH_BYTES = 32
EMPTY_ROOT = hashlib.sha256().digest()


def hash_leaf(data: bytes) -> bytes:
    return hashlib.sha256(b"\x00" + data).digest()


def hash_children(left: bytes, right: bytes) -> bytes:
    return hashlib.sha256(b"\x01" + left + right).digest()


def join_subtrees(hashes: Sequence[bytes]) -> bytes:
    """The root over adjacent perfect subtrees, given from the largest (leftmost) down."""
    if not hashes:
        return EMPTY_ROOT
    root = hashes[-1]
    for left in reversed(hashes[:-1]):
        root = hash_children(left, root)
    return root


def root_of(leaf_hashes: Iterable[bytes]) -> bytes:
    """The root over all the leaves, in one pass and O(log n) memory."""
    subtrees: list[bytes] = []
    for index, node in enumerate(leaf_hashes):
        while index & 1:
            node = hash_children(subtrees.pop(), node)
            index >>= 1
        subtrees.append(node)
    return join_subtrees(subtrees)


def verify_inclusion(
    leaf_hash: bytes, proof: Sequence[bytes], *, index: int, size: int, root: bytes
) -> None:
    """§2.1.3.2. Raises ProofError unless the leaf is at `index` in this tree."""
    if not 0 <= index < size:
        raise ProofError(f"Entry {index} is not in a log of {size} entries.")
    _check_lengths([leaf_hash, *proof])
    node = leaf_hash
    for sibling, is_left in _climb(proof, index, size - 1):
        node = hash_children(sibling, node) if is_left else hash_children(node, sibling)
    if node != root:
        raise ProofError(f"The proof does not place entry {index} under the log's root.")


def verify_consistency(
    proof: Sequence[bytes], *, old_size: int, old_root: bytes, new_size: int, new_root: bytes
) -> None:
    """§2.1.4.2. Raises ProofError unless the old tree is the start of the new one.

    An empty old tree is refused: every log extends it, so success would mean nothing.
    """
    if not 0 < old_size <= new_size:
        raise ProofError(f"No proof leads from a log of {old_size} entries to one of {new_size}.")
    if old_size == new_size:
        if old_root != new_root:
            raise ProofError(f"The log has two different histories of {old_size} entries.")
        if proof:
            raise ProofError("The proof between logs of equal size must be empty.")
        return
    # The climb starts at the old tree's last perfect subtree. A proof omits it if it is the root.
    path = [old_root, *proof] if old_size.bit_count() == 1 else list(proof)
    if not path:
        raise ProofError("The proof is too short.")
    _check_lengths(path)
    level = (old_size & -old_size).bit_length() - 1
    old = new = path[0]
    for sibling, is_left in _climb(path[1:], (old_size - 1) >> level, (new_size - 1) >> level):
        if is_left:
            old, new = hash_children(sibling, old), hash_children(sibling, new)
        else:
            new = hash_children(new, sibling)
    if (old, new) != (old_root, new_root):
        raise ProofError(
            f"The proof does not show that the log of {new_size} entries "
            f"extends the log of {old_size}."
        )


def _climb(proof: Sequence[bytes], position: int, last: int) -> Iterator[tuple[bytes, bool]]:
    """Pair each hash with whether it is a left sibling, from `position` in a row 0..`last`."""
    sides = []
    while last:
        if position & 1 or position < last:
            sides.append(bool(position & 1))
        position, last = position >> 1, last >> 1
    if len(proof) != len(sides):
        raise ProofError(f"The proof is too {'short' if len(proof) < len(sides) else 'long'}.")
    return zip(proof, sides, strict=True)


def _check_lengths(hashes: Sequence[bytes]) -> None:
    if any(len(node) != HASH_BYTES for node in hashes):
        raise ProofError(f"A hash in the proof is not {HASH_BYTES} bytes long.")
