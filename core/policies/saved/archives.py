"""A zip in memory. Nothing is unpacked to disk, and no more than the limit at all."""

import struct
import zipfile
import zlib
from io import BytesIO
from pathlib import PurePosixPath

from flare.formats.policy_limits import MAX_MEMBERS, MAX_POLICY_BYTES
from flare.formats.refusal import RefusalError, damaged, over_limit, quoted

_FAULTS = (
    *(zipfile.BadZipFile, zlib.error, struct.error),
    *(EOFError, NotImplementedError, OverflowError, ValueError),
)
_ENCRYPTED = 0x41


def is_zip(data: bytes) -> bool:
    return data.startswith((b"PK\x03\x04", b"PK\x05\x06"))


class Archive:
    """`names` leaves out folders, and the side files that macOS adds."""

    def __init__(self, data: bytes) -> None:
        try:
            self._zip = zipfile.ZipFile(BytesIO(data))
        except _FAULTS as error:
            raise damaged("its zip directory cannot be read") from error
        members = self._zip.infolist()
        if len(members) > MAX_MEMBERS:
            raise over_limit("files in its zip", MAX_MEMBERS)
        if sum(member.file_size for member in members) > MAX_POLICY_BYTES:
            raise RefusalError(
                f"expands past the limit of {MAX_POLICY_BYTES // 2**20} MiB. "
                "Pack the policy alone, without replay buffers or videos."
            )
        named = {member.filename.replace("\\", "/"): member for member in members}
        self._members = {name: member for name, member in named.items() if _is_content(name)}
        self.names = self._members.keys()

    def folders_with(self, file: str) -> list[str]:
        """Each is empty, or ends in a slash."""
        return [n.removesuffix(file) for n in self.names if n.rpartition("/")[2] == file]

    def read(self, name: str, most: int = MAX_POLICY_BYTES) -> bytes:
        """The first `most` bytes. A member never gives more than the size that it declares."""
        if (member := self._members.get(name)) is None:
            raise damaged(f"its zip lacks {quoted(name)}")
        is_plain = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        if member.flag_bits & _ENCRYPTED or not is_plain:
            raise RefusalError("is an encrypted or unusually compressed zip. Unpack it first.")
        try:
            with self._zip.open(member) as file:
                return file.read(min(most, member.file_size))
        except _FAULTS as error:
            raise damaged(f"{quoted(name)} cannot be unpacked") from error


def _is_content(name: str) -> bool:
    path = PurePosixPath(name)
    is_side_file = "__MACOSX" in path.parts or path.name.startswith(("._", ".DS_Store"))
    return bool(path.name) and not name.endswith("/") and not is_side_file
