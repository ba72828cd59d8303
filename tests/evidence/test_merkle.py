import hashlib
import json
from base64 import b64decode
from functools import cache

import pytest

from flare.evidence.errors import ProofError
from flare.evidence.merkle import hash_leaf, root_of, verify_consistency, verify_inclusion
from flare.evidence.tree import append_leaf, prove_consistency, prove_inclusion, tree_root
from tests.evidence.notary import MemoryNodes

LARGEST = 300
LEAVES = [hash_leaf(b"%d" % index) for index in range(LARGEST)]


@cache
def defined_root(start, end):
    """RFC 9162 §2.1.1, as it is written."""
    if end - start == 1:
        return hashlib.sha256(b"\x00%d" % start).digest()
    middle = start + max(2**power for power in range(10) if 2**power < end - start)
    children = defined_root(start, middle) + defined_root(middle, end)
    return hashlib.sha256(b"\x01" + children).digest()


def holds(check, *arguments, **options):
    try:
        check(*arguments, **options)
    except ProofError:
        return False
    return True


def included(proof, index, size):
    root = defined_root(0, size)
    return holds(verify_inclusion, LEAVES[index], proof, index=index, size=size, root=root)


def consistent(proof, old, new):
    roots = {"old_root": defined_root(0, old), "new_root": defined_root(0, new)}
    return holds(verify_consistency, proof, old_size=old, new_size=new, **roots)


@pytest.fixture(scope="module")
def nodes():
    nodes = MemoryNodes()
    for index, leaf in enumerate(LEAVES):
        nodes.update(append_leaf(nodes, leaf, index=index))
    return nodes


@pytest.mark.parametrize("kind", ["inclusion", "consistency"])
def test_published_vectors(shared, kind):
    expected, found = {}, {}
    for path in (shared / "merkle-vectors" / kind).rglob("*.json"):
        case = json.loads(path.read_bytes())
        proof = [b64decode(node) for node in case["proof"] or []]
        raw = {
            key: b64decode(case[key] or "") for key in case if key[:4] == "root" or "Hash" in key
        }
        expected[path] = not case["wantErr"]
        if kind == "inclusion":
            place = {"index": case["leafIdx"], "size": case["treeSize"], "root": raw["root"]}
            found[path] = holds(verify_inclusion, raw["leafHash"], proof, **place)
        else:
            sizes = {"old_size": case["size1"], "new_size": case["size2"]}
            roots = {"old_root": raw["root1"], "new_root": raw["root2"]}
            found[path] = holds(verify_consistency, proof, **sizes, **roots)
    assert set(expected.values()) == {True, False}
    assert found == expected


def test_append_gives_the_defined_root_and_only_adds_nodes():
    nodes = MemoryNodes()
    assert tree_root(nodes, size=0) == root_of([]) == hashlib.sha256().digest()
    for index, leaf in enumerate(LEAVES):
        appended, size = append_leaf(nodes, leaf, index=index), index + 1
        assert list(appended) == list(range(len(nodes), 2 * size - size.bit_count()))
        nodes.update(appended)
        assert tree_root(nodes, size=size) == defined_root(0, size) == root_of(LEAVES[:size])


def test_every_proof_in_every_tree_holds(nodes):
    for size in range(1, LARGEST + 1):
        for index in range(size):
            assert included(prove_inclusion(nodes, index=index, size=size), index, size)
            proof = prove_consistency(nodes, old_size=index + 1, new_size=size)
            assert consistent(proof, index + 1, size)


def spoiled(proof):
    yield (*proof, LEAVES[0])
    for place in range(len(proof)):
        yield (*proof[:place], *proof[place + 1 :])
        yield (*proof[:place], bytes(32), *proof[place + 1 :])


def test_spoiled_proof_fails_in_every_tree(nodes):
    for size in range(1, LARGEST + 1):
        for index in {0, size // 3, size - 1}:
            for proof in spoiled(prove_inclusion(nodes, index=index, size=size)):
                assert not included(proof, index, size)
            for proof in spoiled(prove_consistency(nodes, old_size=index + 1, new_size=size)):
                assert not consistent(proof, index + 1, size)


class CountingNodes:
    def __init__(self):
        self.batches = []

    def read(self, ids):
        self.batches.append(len(ids))
        return dict.fromkeys(ids, bytes(32))


@pytest.mark.parametrize(
    "operation",
    [
        lambda store, size: append_leaf(store, LEAVES[0], index=size),
        lambda store, size: prove_inclusion(store, index=size // 3, size=size),
        lambda store, size: prove_consistency(store, old_size=size // 3, new_size=size),
    ],
    ids=["append", "inclusion", "consistency"],
)
def test_a_hundred_times_the_entries_cost_at_most_twice_the_reads(operation):
    small, large = CountingNodes(), CountingNodes()
    for offset in range(512):
        operation(small, 10_000 + offset)
        operation(large, 1_000_000 + offset)
    assert len(small.batches) == len(large.batches) == 512
    assert sum(large.batches) <= 2 * sum(small.batches)


def test_impossible_requests_are_refused(nodes):
    with pytest.raises(ProofError, match="Entry 5 is not in a log of 5"):
        prove_inclusion(nodes, index=5, size=5)
    for old in (0, 6):
        with pytest.raises(ProofError, match="No proof leads"):
            prove_consistency(nodes, old_size=old, new_size=5)
    with pytest.raises(ProofError, match="lacks node"):
        tree_root(nodes, size=LARGEST + 1)
