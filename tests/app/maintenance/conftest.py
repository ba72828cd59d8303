import pytest

from flare.app.settings import load_settings
from flare.app.startup import open_resources
from tests.app.maintenance.frozen import unpack_installation


@pytest.fixture
def old(tmp_path):
    return unpack_installation(tmp_path / "old")


@pytest.fixture
def source(old):
    with open_resources(load_settings(old.data)) as resources:
        yield resources
