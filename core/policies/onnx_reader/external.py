"""Weights that an ONNX file keeps elsewhere. They come from the same upload, never from disk."""

from pathlib import PureWindowsPath

from onnx import TensorProto

from flare.core.policies.saved.unpacking import SideFiles
from flare.formats.refusal import RefusalError, damaged, quoted

_ONE_FILE = "export one file, with torch.onnx.export(..., external_data=False)."
_MAX_ITEM_BYTES = 8


class ExternalData:
    def __init__(self, side_files: SideFiles) -> None:
        self._side_files = side_files

    def bring_in(self, tensor: TensorProto, *, values: int) -> None:
        """Put an external tensor's bytes into it. Raises RefusalError."""
        if tensor.data_location == TensorProto.DEFAULT and not tensor.external_data:
            return
        entries = {entry.key: str(entry.value) for entry in tensor.external_data}
        location = entries.get("location", "")
        # Windows' rules take both kinds of slash, and drives.
        if PureWindowsPath(location).anchor or ".." in PureWindowsPath(location).parts:
            raise RefusalError(
                f"has external data that points outside the upload, to {quoted(location)}. "
                f"Keep the weights beside it, or {_ONE_FILE}"
            )
        if (content := self._side_files(location)) is None:
            raise RefusalError(
                f"keeps its weights in {quoted(location)} (external data), which is missing. Put "
                f"it beside the file under a name that ends in .data, zip the two, or {_ONE_FILE}"
            )
        start = _count(entries.get("offset", "0"))
        length = _count(entries["length"]) if "length" in entries else len(content) - start
        if not 0 <= length <= min(len(content) - start, values * _MAX_ITEM_BYTES):
            raise damaged(f"its external data {quoted(location)} does not fit its tensors")
        tensor.raw_data = content[start : start + length]
        tensor.data_location = TensorProto.DEFAULT
        del tensor.external_data[:]


def _count(text: str) -> int:
    if not (text.isascii() and text.isdecimal() and len(text) < 20):
        raise damaged("its external data has an impossible offset or length")
    return int(text)
