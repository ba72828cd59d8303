"""Says what a file is when it is not a policy. It looks only at bytes, and unpacks nothing."""

import re

from core.policies.refusal import COPY_AGAIN, EXPORT_ONNX, RefusalError

_ZIP_DIRECTORY_BYTES = 2**18
_ZIP_MEMBERS = (
    (b"/constants.pkl", "TorchScript, which holds code"),
    (b"/archive_format", "a torch.export archive (.pt2), which holds code"),
    (b"_stable_baselines3_version", "a Stable-Baselines3 zip, which is not read"),
    (b"/data.pkl", "a PyTorch checkpoint, which is a pickle and is not read"),
)


def explain_foreign(data: bytes) -> RefusalError:
    """The refusal for bytes that no reader recognises."""
    start = data[:512].removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if not data:
        return RefusalError(f"is empty. {COPY_AGAIN}")
    if start.startswith(b"version https://git-lfs"):
        return RefusalError("is a Git LFS pointer, not the policy. Fetch it with `git lfs pull`.")
    if re.match(rb"<(!doctype|html|head|body|\?xml|!--)", start):
        return RefusalError("is a web page (HTML), not a policy. Download the raw file.")
    if data.startswith(b"PK\x03\x04"):
        # A zip lists its members' names at its end, uncompressed.
        names = data[:512] + data[-_ZIP_DIRECTORY_BYTES:]
        kinds = (kind for member, kind in _ZIP_MEMBERS if member in names)
        return RefusalError(f"is {next(kinds, 'a zip archive, which is not read')}. {EXPORT_ONNX}")
    if re.match(rb"\x80[\x02-\x05]", data):
        return RefusalError(
            f"is a pickle, such as a PyTorch checkpoint, and could run code. {EXPORT_ONNX}"
        )
    if data.startswith(b"\x89HDF"):
        return RefusalError("is an HDF5 file, such as a Keras model. Export the policy as ONNX.")
    if data.startswith((b"\x1f\x8b", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")):
        return RefusalError("is compressed. Unpack it first.")
    return RefusalError(
        f"is not a policy file: it is neither ONNX nor a safetensors policy. {EXPORT_ONNX}"
    )
