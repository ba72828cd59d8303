from functools import cache
from importlib import metadata


@cache
def software_version() -> str:
    try:
        return metadata.version("flare-notary")
    except metadata.PackageNotFoundError:
        return "unknown"
