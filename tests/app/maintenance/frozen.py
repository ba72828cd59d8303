"""An installation that revision 0002 wrote: two verdicts, a ruling and a webhook.

Never make the archive again. Its keys guard nothing else.
"""

import json
import tarfile
from pathlib import Path
from types import SimpleNamespace

from flare.evidence.keys import parse_public_key


def unpack_installation(folder):
    with tarfile.open(Path(__file__).with_name("installation-0002.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return SimpleNamespace(
        **json.loads((folder / "owner.json").read_text()),
        data=folder / "data",
        key_file=folder / "data" / "encryption.key",
        audit=folder / "audit.json",
        bundle=(folder / "first.bundle.json").read_bytes(),
        public_key=parse_public_key((folder / "service.pub").read_bytes()),
    )
