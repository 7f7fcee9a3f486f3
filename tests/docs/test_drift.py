"""What the manual names by hand must exist, and each code that exists must be in the manual."""

import re
import shlex
from pathlib import Path

import click
import pytest

import gateway_client
from gateway_client._cli import main as gateway_command
from gateway_server._cli import command as server_command
from gateway_server._config.names import installed_sections
from gateway_server._errors import Refusal
from tests.rigs.source_codes import codes_in

REPOSITORY = Path(__file__).parents[2]
PAGES = [REPOSITORY / "README.md", *REPOSITORY.glob("docs/**/*.md")]


def codes_listed(page):
    """Those in the first column of the page's tables."""
    cells = re.findall(r"^\| (`[^|]*) \|", (REPOSITORY / "docs" / page).read_text(), re.M)
    return set(re.findall(r"`(\w+)`", " ".join(cells)))


def descendants(cls):
    return [cls, *(one for child in cls.__subclasses__() for one in descendants(child))]


def found_in_pages(pattern):
    found = [match for page in PAGES for match in re.findall(pattern, page.read_text(), re.M)]
    assert found
    return found


def test_the_reason_codes_of_the_manual_are_those_of_the_source():
    paths = [*REPOSITORY.glob("gateway_server/**/*.py"), *REPOSITORY.glob("backends/**/*.py")]
    sources = [path.read_text() for path in paths if "_api" not in path.parent.parts]
    in_source, listed = codes_in(sources), codes_listed("troubleshooting/reason-codes.md")
    of_refusals = {refusal.code for refusal in descendants(Refusal)}
    assert in_source - of_refusals - listed == set(), "Explain these in reason-codes.md."
    everything = "".join(sources)
    assert {code for code in listed - in_source if f'"{code}"' not in everything} == set()


@pytest.mark.parametrize(
    "source",
    [
        "def fail(member, code): ...\nfail(worker, 'new_code')",
        "class Reason:\n code: str\nNEW = 'new_code'\nReason(NEW if failed else other)",
        "class A:\n def __init__(self, text, code): ...\nclass B(A): ...\nB('No.', 'new_code')",
        "replace(reason, code='new_code')",
        "code, message = 'new_code', 'It failed.'",
        "SIGNS = {'new_code': 'a sign'}\nfor code, sign in SIGNS.items(): ...",
        "def cause(): return 'It failed.', 'new_code'",
    ],
)
def test_a_new_code_is_noticed(source):
    assert codes_in([source]) == {"new_code"}


def test_every_refusal_is_in_the_rest_reference():
    codes = {refusal.code for refusal in descendants(Refusal)}
    assert codes - codes_listed("reference/rest-api.md") == set()


def test_every_name_of_the_client_is_in_the_python_reference():
    listed = found_in_pages(r"^::: gateway_client\.(\w+)$")
    assert {*listed, "__version__"} == set(gateway_client.__all__)


def test_the_settings_in_the_manual_exist():
    sections = installed_sections()
    named = found_in_pages(r"(?:\bc\.|`)([A-Z]\w+)\.([a-z_]+)\b")
    assert [(s, n) for s, n in named if s in sections and not hasattr(sections[s], n)] == []


def test_the_commands_in_the_manual_parse():
    programs = {"gateway": gateway_command, "gateway-server": server_command}
    blocks = "".join(found_in_pages(r"(?s)```sh\n(.*?)```"))
    lines = re.findall(r"^ *(gateway(?:-server)? .*)$", blocks, re.M)
    assert lines
    for line in lines:
        name, *words = shlex.split(line, comments=True)
        command = programs[name]
        while True:
            context = click.Context(command)
            _, words, _ = command.make_parser(context).parse_args(words)
            is_group = isinstance(command, click.Group)
            if not (is_group and words):
                break
            command = command.get_command(context, words.pop(0))
            assert command, line


def test_the_links_of_the_readme_lead_somewhere():
    """`make docs` checks those of the other pages."""
    links = re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)", PAGES[0].read_text())
    assert links
    for path, anchor in links:
        assert (REPOSITORY / path).exists()
        if anchor:
            assert f"# {anchor.replace('-', ' ')}\n" in (REPOSITORY / path).read_text().lower()


def test_the_pages_that_other_files_name_exist():
    files = [REPOSITORY / "Makefile", *REPOSITORY.glob("config/**/*.*")]
    files += [*REPOSITORY.glob("gateway_*/**/*.py"), *REPOSITORY.glob("backends/**/*.py")]
    text = "".join(file.read_text(errors="replace") for file in files if file.is_file())
    paths = set(re.findall(r"docs/[\w/-]+\.md", text))
    assert paths
    assert {path for path in paths if not (REPOSITORY / path).exists()} == set()


def test_the_architecture_names_only_files_that_exist():
    page = (REPOSITORY / "docs/architecture.md").read_text()
    named = re.findall(r"`([\w/]+(?:/|\.py|\.js))`", page)
    folders = "gateway_server", "gateway_client", "gateway_agent", "backends", "migrations", "tests"
    paths = [path for folder in folders for path in (REPOSITORY / folder).rglob("*.*")]
    assert named
    assert [name for name in named if not any(f"/{name}" in str(path) for path in paths)] == []


def test_every_suite_is_on_the_page_for_contributors():
    checks = (REPOSITORY / ".ci/run").read_text()
    page = (REPOSITORY / "docs/contributing.md").read_text()
    suites = set(re.findall(r"\btest-[\w-]+", checks))
    assert suites
    assert {suite for suite in suites if f"`make {suite}`" not in page} == set()
