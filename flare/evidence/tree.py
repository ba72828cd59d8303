"""Appends and proofs over stored nodes. Each takes one batch of O(log n) reads.

Only perfect subtrees are stored, so a node never changes and every past size can still be
proved. Nodes are numbered in the order in which they become complete: n leaves fill the ids
from 0 to 2n - popcount(n) - 1, and an append writes two nodes on average.
"""

from collections.abc import Mapping, Sequence
from typing import Protocol

from flare.evidence.errors import ProofError
from flare.evidence.merkle import hash_children, join_subtrees

_Span = tuple[int, int]
"""The leaves from the first number up to, and without, the second."""


class NodeStore(Protocol):
    def read(self, ids: Sequence[int]) -> Mapping[int, bytes]:
        """The hashes of those of the nodes that exist."""


def append_leaf(store: NodeStore, leaf_hash: bytes, *, index: int) -> dict[int, bytes]:
    """The nodes that one more leaf adds to a tree of `index`. The caller keeps writers out."""
    subtrees = list(_hash_spans(store, _perfect_spans((0, index))))
    completed = [leaf_hash]
    while (index >> (len(completed) - 1)) & 1:
        completed.append(hash_children(subtrees.pop(), completed[-1]))
    return dict(enumerate(completed, start=_node_id((index, index + 1))))


def tree_root(store: NodeStore, *, size: int) -> bytes:
    return _hash_spans(store, [(0, size)])[0]


def prove_inclusion(store: NodeStore, *, index: int, size: int) -> tuple[bytes, ...]:
    """RFC 9162 §2.1.3.1."""
    if not 0 <= index < size:
        raise ProofError(f"Entry {index} is not in a log of {size} entries.")
    siblings, start, end = [], 0, size
    while end - start > 1:
        sibling, (start, end) = _descend((start, end), index)
        siblings.append(sibling)
    return _hash_spans(store, siblings[::-1])


def prove_consistency(store: NodeStore, *, old_size: int, new_size: int) -> tuple[bytes, ...]:
    """RFC 9162 §2.1.4.1."""
    if not 0 < old_size <= new_size:
        raise ProofError(f"No proof leads from a log of {old_size} entries to one of {new_size}.")
    spans, start, end = [], 0, new_size
    while end != old_size:
        sibling, (start, end) = _descend((start, end), old_size - 1)
        spans.append(sibling)
    if start:
        spans.append((start, end))
    return _hash_spans(store, spans[::-1])


def _descend(span: _Span, leaf: int) -> tuple[_Span, _Span]:
    """The two children of a node: the one without the leaf, then the one with it."""
    start, end = span
    middle = start + (1 << ((end - start - 1).bit_length() - 1))
    left, right = (start, middle), (middle, end)
    return (right, left) if leaf < middle else (left, right)


def _perfect_spans(span: _Span) -> list[_Span]:
    start, end = span
    spans = []
    while start < end:
        width = 1 << ((end - start).bit_length() - 1)
        spans.append((start, start + width))
        start += width
    return spans


def _node_id(perfect: _Span) -> int:
    start, end = perfect
    last_leaf, level = end - 1, (end - start).bit_length() - 1
    return 2 * last_leaf - last_leaf.bit_count() + level


def _hash_spans(store: NodeStore, spans: Sequence[_Span]) -> tuple[bytes, ...]:
    parts = [[_node_id(perfect) for perfect in _perfect_spans(span)] for span in spans]
    wanted = [node for part in parts for node in part]
    found = store.read(wanted) if wanted else {}
    if missing := [node for node in wanted if node not in found]:
        raise ProofError(f"The log's store lacks node {missing[0]}.")
    return tuple(join_subtrees([found[node] for node in part]) for part in parts)
