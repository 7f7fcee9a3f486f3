import contextlib
import itertools

import pytest
from playwright.sync_api import expect

from tests.rigs.chromium import chromium
from tests.rigs.console import running_site
from tests.rigs.receivers import Receiver
from tests.rigs.simulation import basic

expect.set_options(timeout=30_000)

_numbers = itertools.count(1)


def pytest_configure(config):
    config.addinivalue_line("markers", "also_direct: run also with no proxy, HTTPS or prefix")
    config.addinivalue_line("markers", "only_direct: run only so")


def pytest_generate_tests(metafunc):
    if "shared_site" in metafunc.fixturenames:
        is_also_direct = metafunc.definition.get_closest_marker("also_direct")
        ways = ["proxied", "direct"] if is_also_direct else ["proxied"]
        if metafunc.definition.get_closest_marker("only_direct"):
            ways = ["direct"]
        metafunc.parametrize("shared_site", ways, indirect=True, scope="session")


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


@pytest.fixture(scope="session")
def receiver():
    with contextlib.closing(Receiver()) as receiver:
        yield receiver


@pytest.fixture(scope="session")
def shared_site(request, tmp_path_factory, index, receiver):
    directory, software = tmp_path_factory.mktemp("console"), tmp_path_factory.mktemp("cache")
    is_proxied = request.param == "proxied"
    config = f"{index.config(software)}\nc.Notifications.allowed_urls = [{receiver.url!r}]\n"
    with running_site(directory, config, behind_proxy=is_proxied) as site:
        yield site


@pytest.fixture
def site(shared_site):
    yield shared_site
    shared_site.reset()


@pytest.fixture
def me():
    """A user with no history."""
    return f"user{next(_numbers):03}"


@pytest.fixture
def visit(site, browser):
    """Opens a page of the console in a new browser, as a user or as nobody.

    No page may have an error, break its security policy, or ask another site for anything.
    """
    problems = []

    def note_request(request):
        if not request.url.removeprefix("blob:").startswith(site.url):
            problems.append(request.url)

    def note_message(message):
        if "Content Security Policy" in message.text or "Trusted" in message.text:
            problems.append(message.text)

    def visit(user, route="/", **details):
        context = browser.new_context(ignore_https_errors=True, locale="en-GB", **details)
        if user:
            assert context.request.post(f"{site.url}/api/v2/session", headers=basic(user)).ok
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", note_request)
        page.on("console", note_message)
        page.goto(f"{site.url}/#{route}")
        return page

    yield visit
    assert problems == []
