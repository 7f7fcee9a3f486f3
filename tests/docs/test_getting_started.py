"""The two getting-started pages, followed step by step against a real gateway."""

import contextlib
import re
from pathlib import Path

import pytest

from tests.rigs.transcript import Reader

PAGES = Path(__file__).parents[2] / "docs/getting-started"


@pytest.fixture
def reader(tmp_path):
    with contextlib.closing(Reader(tmp_path)) as reader:
        yield reader


@pytest.mark.parametrize("name", ["user.md", "admin.md"])
def test_every_step_prints_what_the_page_shows(reader, name):
    page = (PAGES / name).read_text()
    assert reader.follow(page) == len(re.findall(r"^\s*(?:\$ |\^C)", page, re.M)) > 0


def test_a_page_that_shows_other_output_fails(reader):
    with pytest.raises(AssertionError, match="two"):
        reader.follow("```console\n$ echo two\none\n```\n")
