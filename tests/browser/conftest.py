import pytest

from tests.support.browser import NoBrowser, chromium


@pytest.fixture(scope="module")
def browser():
    try:
        with chromium() as launched:
            yield launched
    except NoBrowser as missing:
        pytest.skip(str(missing))
