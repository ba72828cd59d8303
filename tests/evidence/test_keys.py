import pytest
from cryptography.hazmat.primitives.asymmetric.ed448 import Ed448PrivateKey

from flare.evidence import keys
from flare.evidence.errors import EvidenceError
from flare.evidence.files import create_secret_file


def test_key_file_is_private_and_never_replaced(tmp_path):
    path = tmp_path / "keys" / "owner.pem"
    key = keys.PrivateKey.generate()
    create_secret_file(path, keys.private_pem(key))
    with pytest.raises(EvidenceError, match="exists"):
        create_secret_file(path, b"another")
    assert keys.key_id(keys.load_private_key(path)) == keys.key_id(key.public_key())
    assert path.stat().st_mode & 0o777 == 0o600
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("load", "content", "cause"),
    [
        (keys.load_public_key, None, "No such file"),
        (keys.load_public_key, b"x" * 5000, "larger than"),
        (keys.load_public_key, keys.private_pem(keys.PrivateKey.generate()), "not a public key"),
        (keys.load_public_key, keys.public_pem(Ed448PrivateKey.generate().public_key()), "Ed25519"),
        (keys.load_private_key, b"text", "not an unencrypted private key"),
        (keys.load_private_key, keys.private_pem(Ed448PrivateKey.generate()), "Ed25519"),
    ],
    ids=range(6),
)
def test_unusable_key_file_is_named(tmp_path, load, content, cause):
    path = tmp_path / "key.pem"
    if content:
        path.write_bytes(content)
    with pytest.raises(EvidenceError, match=rf"key\.pem.*{cause}"):
        load(path)
