"""Takes the base64 out of a job's JSON as it arrives, so that the files never sit in memory."""

import binascii
import contextlib
import re

from pydantic_core import from_json

from .._blobs import Spool, SpooledFile
from .._services.job_files import MOST_FILES, files_too_large, too_many_files
from .._services.job_requests import LARGEST_SETTINGS, settings_too_large

# This is room for the settings and the files' names, even if every character is escaped.
_LARGEST_JSON_WITHOUT_FILES = 10 * 1024**2
# Each mark is at least one byte of the settings, or one of the few around a file. This bounds the
# work here, and the number of values that parsing the rest puts in memory.
_MOST_MARKS = LARGEST_SETTINGS + 8 * MOST_FILES
_MARK = re.compile(rb'["\[\]{}:,]')
_STRING_BODY = re.compile(rb'[^"\\]*(?:\\(?:u.{4}|[^u])[^"\\]*)*', re.DOTALL)


class FileSplitter:
    """Decodes the values of `files` and `callable` into a spool, and keeps the rest of the JSON.

    In the rest, each such value is replaced by its index in `files`, or stays empty. This class
    only follows strings and nesting: whether the rest is JSON is for a parser to say.
    """

    def __init__(self, spool: Spool, largest: int) -> None:
        self.rest = bytearray()
        self.files: list[SpooledFile | None] = []
        """None stands for a value that is not base64."""
        self._spool, self._largest = spool, largest
        self._unfinished_escape = b""
        self._depth = self._marks = 0
        self._last_mark = b""
        self._field: object = None
        """The latest key of the outermost object."""
        self._string_start: int | None = None
        """Where in `rest` the string begins, while one is being read."""
        self._decoder: _Base64 | None = None

    def feed(self, data: bytes) -> None:
        """Take the next piece of the body, which may end anywhere. It blocks."""
        data, position = self._unfinished_escape + data, 0
        self._unfinished_escape = b""
        while position < len(data):
            read = self._read_to_mark if self._string_start is None else self._read_string
            position = read(data, position)
        if len(self.rest) > _LARGEST_JSON_WITHOUT_FILES:
            raise settings_too_large()
        if self._spool.size > self._largest:
            raise files_too_large(self._largest)

    def _read_to_mark(self, data: bytes, start: int) -> int:
        if not (match := _MARK.search(data, start)):
            self.rest += data[start:]
            return len(data)
        self.rest += data[start : match.end()]
        self._marks += 1
        if self._marks > _MOST_MARKS:
            raise settings_too_large()
        if (mark := match[0]) == b'"':
            self._begin_string()
        else:
            if mark in b"[{":
                self._depth += 1
            elif mark in b"]}":
                self._depth -= 1
            self._last_mark = mark
        return match.end()

    def _begin_string(self) -> None:
        self._string_start = len(self.rest) - 1
        where = self._depth, self._field
        if self._last_mark == b":" and where in ((1, "callable"), (2, "files")):
            if len(self.files) > MOST_FILES:
                raise too_many_files()
            self._decoder = _Base64(self._spool)

    def _read_string(self, data: bytes, start: int) -> int:
        end = _end_of_text(data, start)
        if self._decoder:
            self._decoder.feed(data[start:end])
        else:
            self.rest += data[start:end]
        if data[end : end + 1] != b'"':
            self._unfinished_escape = data[end:]
            return len(data)
        self._end_string()
        return end + 1

    def _end_string(self) -> None:
        if self._decoder and not self._decoder.is_empty:
            self.rest += str(len(self.files)).encode()
            self.files.append(self._decoder.finish())
        self.rest += b'"'
        if self._depth == 1 and self._last_mark != b":":
            with contextlib.suppress(ValueError):
                self._field = from_json(self.rest[self._string_start :])
        self._string_start, self._decoder, self._last_mark = None, None, b'"'


def _end_of_text(data: bytes, start: int) -> int:
    """Return where a string closes, or else where its last whole character in `data` ends."""
    end = quote if (quote := data.find(b'"', start)) >= 0 else len(data)
    if data.find(b"\\", start, end) < 0:
        return end  # The usual case, and many times faster than the pattern.
    match = _STRING_BODY.match(data, start)
    assert match is not None
    return match.end()


class _Base64:
    """Decodes the text of one JSON string into a spool. White space in it is ignored."""

    def __init__(self, spool: Spool) -> None:
        self.is_empty = True
        self._spool, self._start = spool, spool.size
        self._held = b""
        self._is_valid = True

    def feed(self, text: bytes) -> None:
        self.is_empty &= not text
        try:
            if b"\\" in text:
                text = from_json(b'"' + text + b'"').encode()
            text = self._held + b"".join(text.split())
        except ValueError:
            self._is_valid = False
        # The last group of four waits for the end, since only there may it have padding.
        whole = max(len(text) - 1, 0) // 4 * 4
        self._is_valid &= text.find(b"=", 0, whole) < 0
        self._decode(text[:whole])
        self._held = text[whole:]

    def finish(self) -> SpooledFile | None:
        self._decode(self._held)
        size = self._spool.size - self._start
        return SpooledFile(self._spool, self._start, size) if self._is_valid else None

    def _decode(self, text: bytes) -> None:
        try:
            if self._is_valid and text:
                self._spool.append(binascii.a2b_base64(text, strict_mode=True))
        except binascii.Error:
            self._is_valid = False
