import pytest

from tests.support.outlooks import made_up_outlook


@pytest.fixture
def outlook_of():
    return made_up_outlook
