"""A gateway for the console's tests, and what a person does in its pages."""

import contextlib
import json
import sqlite3
import textwrap
import urllib.parse
import urllib.request

import pytest
from playwright.sync_api import expect

from .gateway_process import PASSWORD, GatewayProcess
from .proxies import SAMPLE, nginx
from .simulation import ADMIN, ADMIN_PASSWORD, basic
from .waiting import until

HOSTILE = '<img src=x onerror="window.pwned=1"></td>é'
CONFIG = f"""
    import sys
    sys.path.append({str(SAMPLE.parents[1])!r})
    from gateway_server.options import Bool, Float, Integer, Mapping, Options, Select, Size, String
    from tests.rigs.simulated_backend import SimulatedBackend, World

    def settings(chosen):
        preload = " --preload no_such_module"
        return dict(
            worker_cores=chosen.worker_cores,
            worker_memory=chosen.worker_memory,
            environment=chosen.environment,
            scheduler_cmd="false" if chosen.broken else "dask scheduler",
            worker_cmd="dask worker" + preload * chosen.preload,
        )

    c.Backend.cluster_options = Options(
        Float("worker_cores", 1, label="Cores"),
        Size("worker_memory", "1 GiB", label="Memory"),
        Mapping("environment", label="Environment"),
        Select("flavour", ["plain", {HOSTILE!r}], label="Flavour"),
        Integer("level", 1, min=1, max=3, label="Level"),
        String("note", label={HOSTILE!r}),
        Bool("broken", False, label="Broken"),
        Bool("preload", False, label="Preload"),
        handler=settings,
    )
    # Clusters on the simulated backend start at once. Only `real` runs programs.
    c.SimulatedBackend.get_world = World
    c.DaskGateway.backends = dict(main=dict(backend_class=SimulatedBackend), real="local")
    c.Backend.cluster_status_period = c.Backend.worker_status_period = 0.2
    c.ClusterConfig.update(scheduler_cores=0.25, scheduler_memory="988 MiB")
    c.SimpleAuthenticator.admin_password = {ADMIN_PASSWORD!r}
    c.SimpleAuthenticator.groups = dict(ml=["josé"], research=["josé"])
    c.Quotas.user = dict(workers=4)
    c.Quotas.user_overrides = dict(tight=dict(cores=1.25, memory="2 GiB"))
    c.Software.environments = dict(geo=["geo"])
    c.Notifications.allowed_networks = ["127.0.0.1/32"]
"""


class Site:
    """`url` is where a browser finds the gateway."""

    def __init__(self, server, url):
        self.server, self.url, self.client = server, url, server.client

    def call(self, user, method, route, body=None):
        data = None if body is None else json.dumps(body).encode()
        url = f"{self.server.url}/api/v2{route}"
        request = urllib.request.Request(url, data, basic(user), method=method)
        with urllib.request.urlopen(request) as reply:
            return json.load(reply)

    def create(self, user, alias=None, **body):
        return self.call(user, "POST", "/clusters", {"alias": alias, **body})["name"]

    def cluster(self, user, name):
        return self.call(user, "GET", f"/clusters/{name}")

    def stop(self, user, name):
        self.call(user, "DELETE", f"/clusters/{name}")
        until(lambda: self.cluster(user, name)["ended_at"])

    def clusters(self, user):
        return self.call(user, "GET", "/clusters?status=all")["items"]

    def sql(self, statement, *rows):
        """Make a history that would take too long to come about."""
        file = self.server.directory / "state/gateway.db"
        with contextlib.closing(sqlite3.connect(file, timeout=30)) as database, database:
            database.execute("PRAGMA foreign_keys = ON")
            database.executemany(statement, rows or [()])

    def reset(self):
        for backend in ("main", "real"):
            self.call(ADMIN, "DELETE", f"/backends/{backend}/drain")
        for one in self.call(ADMIN, "GET", "/schedules?scope=all")["items"]:
            name, owner = (urllib.parse.quote(one[key], safe="") for key in ("name", "owner"))
            self.call(ADMIN, "DELETE", f"/schedules/{name}?owner={owner}")

        def is_quiet():
            jobs = self.call(ADMIN, "GET", "/jobs?scope=all&status=waiting,running")["items"]
            for job in jobs:
                owner = urllib.parse.quote(job["owner"], safe="")
                self.call(
                    ADMIN, "POST", f"/jobs/{urllib.parse.quote(job['id'])}/stop?owner={owner}"
                )
            live = self.call(ADMIN, "GET", "/clusters?scope=all&status=pending,running,stopping")
            for cluster in live["items"]:
                self.call(ADMIN, "DELETE", f"/clusters/{cluster['name']}")
            return not (jobs or live["items"])

        until(is_quiet)


@contextlib.contextmanager
def running_site(directory, more_config, *, behind_proxy):
    """With `behind_proxy`, browsers come through nginx, by HTTPS and with a prefix."""
    prefix = "/services/gw" if behind_proxy else ""
    server = GatewayProcess(directory, textwrap.dedent(CONFIG) + more_config, prefix=prefix)
    with contextlib.closing(server.start()), contextlib.ExitStack() as stack:
        proxy = stack.enter_context(nginx(directory, [server])) if behind_proxy else None
        yield Site(server, proxy.url + prefix if proxy else server.url)


def log_in(page, user, password=PASSWORD):
    field(page, "User name").fill(user)
    field(page, "Password").fill(password)
    page.keyboard.press("Enter")


def field(within, label, *, exact=False):
    """The form control with this label, in a page or a locator. Charts have labels too."""
    controls = within.locator("input, select, textarea")
    return controls.and_(getattr(within, "page", within).get_by_label(label, exact=exact))


def control(page, name):
    role = page.get_by_role
    return role("button", name=name, exact=True).or_(role("link", name=name, exact=True)).last


def press(page, name):
    """Reach a control with the Tab key alone, and press Enter on it."""
    target = control(page, name)
    expect(target).to_be_visible()
    for _ in range(20):
        # The keyboard starts from the page's title, and the menu is before that.
        steps = target.evaluate(_STEPS_TO)
        if steps == 0:
            return page.keyboard.press("Enter")
        for _ in range(abs(steps)):
            page.keyboard.press("Tab" if steps > 0 else "Shift+Tab")
    pytest.fail(f"Tab never reaches {name}")


# How many stops lie between the focus and the target, at least. Negative means backwards.
_STEPS_TO = """target => {
    const from = document.activeElement;
    if (from === target) return 0;
    if (from === document.body) return 1;
    const follows = (a, b) => a.compareDocumentPosition(b) & Node.DOCUMENT_POSITION_FOLLOWING;
    const [first, last, sign] = follows(from, target) ? [from, target, 1] : [target, from, -1];
    const stops = [...document.querySelectorAll("a, button, input, select, textarea")];
    return sign * (1 + stops.filter((one) => follows(first, one) && follows(one, last)).length);
}"""


def row(page, text):
    return page.get_by_role("row").filter(has_text=text)


def alert(page, text):
    """A busy gateway adds an alert of its own, so one is picked by its text."""
    return page.get_by_role("alert").filter(has_text=text)


def go_to(page, route):
    """Change the address, and return once the page before has gone."""
    page.evaluate(
        """route => new Promise((resolve) => {
            addEventListener("hashchange", () => setTimeout(resolve), { once: true });
            location.hash = route;
        })""",
        route,
    )


def look_again(page):
    """Come back to the window, which spares a test the wait for the page's next look."""
    page.evaluate("dispatchEvent(new Event('focus'))")


def downloaded(page, button):
    with page.expect_download() as download:
        press(page, button)
    return download.value.suggested_filename, download.value.path().read_bytes()


def hold(page, pattern):
    """Keep matching requests from the gateway. Returns the list of their routes."""
    held = []
    page.route(pattern, lambda route: held.append(route))
    return held


def wait_until(page, condition):
    """Playwright runs a test's handlers only during its own calls."""
    return until(lambda: page.evaluate("0") or condition())
