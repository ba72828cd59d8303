import pytest

from tests.core.envs.toys import ALLOWED


@pytest.fixture(autouse=True)
def _allow_toys(monkeypatch):
    monkeypatch.setenv("FLARE_ALLOWED_ENVS", ALLOWED)
