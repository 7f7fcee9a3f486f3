"""Pages that show the files outside `docs/` to which the manual links, such as sample configs.

In the repository such a link leads to the file itself. The site has no repository beside it, so
there the link leads to a page that shows the file.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel

_UPWARD_LINK = re.compile(r"(?<=\]\()\.\./[^)#]+")
_NOT_SEARCHED = "---\nsearch: {exclude: true}\n---\n"
_LANGUAGES = {".py": "python", ".yaml": "yaml", ".conf": "nginx", ".service": "ini"}


def add_pages(files: Files, config: MkDocsConfig) -> None:
    """A missing file gets no page, so that MkDocs reports the link as broken."""
    repository = Path(config.docs_dir).parent
    paths = {
        _repository_path(link, page)
        for page in files.documentation_pages()
        for link in _UPWARD_LINK.findall(page.content_string)
    }
    for path in sorted(path for path in paths if path and (repository / path).is_file()):
        language, text = _LANGUAGES.get(Path(path).suffix, "text"), (repository / path).read_text()
        content = f"{_NOT_SEARCHED}# {path}\n\n````{language}\n{text}````\n"
        page = File.generated(
            config, _page_for(path), content=content, inclusion=InclusionLevel.NOT_IN_NAV
        )
        files.append(page)


def with_links_to_pages(markdown: str, page: File) -> str:
    def target(link: re.Match[str]) -> str:
        path = _repository_path(link[0], page)
        if path is None:
            return link[0]
        return posixpath.relpath(_page_for(path), posixpath.dirname(page.src_uri) or ".")

    return _UPWARD_LINK.sub(target, markdown)


def _repository_path(link: str, page: File) -> str | None:
    """Where the link leads, from the repository's root. None if it stays inside `docs/`."""
    path = posixpath.normpath(posixpath.join("docs", posixpath.dirname(page.src_uri), link))
    return None if path.startswith("docs/") else path


def _page_for(path: str) -> str:
    return f"files/{path}.md"
