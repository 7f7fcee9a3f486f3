"""What MkDocs calls while it builds the manual. `mkdocs.yml` names this file."""

import logging
import re
from collections.abc import Callable

import repository_files
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import Files
from mkdocs.structure.pages import Page
from rest_reference import rest_reference

from gateway_server._config.reference import markdown_reference

log = logging.getLogger("mkdocs.hooks")

_FROM_ELSEWHERE = re.compile(
    r'<(?:script|link|img|iframe)\b[^>]*\b(?:src|href)="(?:https?:)?//[^"]*'
)
_GENERATED: dict[str, Callable[[], str]] = {
    "routes": rest_reference,
    "settings": lambda: markdown_reference().partition("\n")[2],  # The page has its own title.
}


def on_files(files: Files, config: MkDocsConfig) -> Files:
    repository_files.add_pages(files, config)
    return files


def on_page_markdown(markdown: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    """Fill in each `<!-- generated: NAME -->`, and keep links to the repository inside the site."""
    markdown = re.sub(r"<!-- generated: (\w+) -->", lambda found: _GENERATED[found[1]](), markdown)
    return repository_files.with_links_to_pages(markdown, page.file)


def on_post_page(output: str, page: Page, config: MkDocsConfig) -> None:
    """The manual must be readable on a network that has no way out."""
    for tag in _FROM_ELSEWHERE.findall(output):
        log.warning("%s loads something from another site: %s", page.file.src_uri, tag)
