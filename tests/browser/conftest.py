import pytest

from tests.rigs.chromium import chromium


@pytest.fixture(scope="session")
def shared_browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def browser(shared_browser):
    """Only this folder can share one: Playwright's loop would be in the way of async tests."""
    yield shared_browser
    for context in shared_browser.contexts:
        context.close()
