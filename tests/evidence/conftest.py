import pytest

from tests.evidence.authority import Authority
from tests.evidence.notary import Notary


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="session")
def other_authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("other-authority"))


@pytest.fixture
def notary():
    return Notary()


@pytest.fixture
def owner_key(notary):
    return notary.add_owner_key()


@pytest.fixture
def case(notary, owner_key):
    return notary.judge(notary.register(owner_key))
