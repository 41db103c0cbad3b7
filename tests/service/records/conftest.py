import pytest

from tests.conftest import require
from tests.service.records.schemas import LocalRegistry


@pytest.fixture(scope="package")
def registry():
    require("java", "mvn")
    with LocalRegistry() as running:
        yield running
