"""However a body is written and cut into pieces, the splitter finds what a JSON parser would."""

import base64
import contextlib
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway_server._api.file_splitter import FileSplitter
from gateway_server._blobs import Spool

WORDS = st.sampled_from(["files", "callable", 'a"', "\\", ":", "{", "é", "\U0001f600", "QUJD"])
VALUES = st.recursive(
    st.none() | st.integers() | WORDS,
    lambda values: st.lists(values, max_size=3) | st.dictionaries(WORDS, values, max_size=3),
    max_leaves=6,
)
CONTENTS = st.binary(max_size=70)


def split(text, step):
    """Returns the body with each file's content in place of its base64, or None for bad base64."""
    with contextlib.closing(Spool(Path())) as spool:
        splitter = FileSplitter(spool, 10_000)
        for start in range(0, len(text), step):
            splitter.feed(text[start : start + step])

        def content(index):
            file = index and splitter.files[int(index)]
            return b"" if file == "" else file and b"".join(file.pieces())

        body = json.loads(splitter.rest)
        body["files"] = {name: content(index) for name, index in body["files"].items()}
        return body | {"callable": content(body["callable"])}


@given(
    files=st.dictionaries(WORDS, CONTENTS),
    callable=CONTENTS,
    others=st.fixed_dictionaries({"a": VALUES, "options": VALUES}),
    encode=st.sampled_from([base64.b64encode, base64.encodebytes]),
    style=st.fixed_dictionaries(
        {"indent": st.sampled_from([None, 1]), "ensure_ascii": st.booleans()}
    ),
    escape=st.sampled_from([("/", "\\/"), ("A", "\\u0041"), ("files", "file\\u0073"), ("", "")]),
    step=st.integers(1, 40),
)
def test_the_files_come_out_and_the_rest_stays(
    files, callable, others, encode, style, escape, step
):
    encoded = {name: encode(data).decode() for name, data in files.items()}
    body = others | {"files": encoded, "callable": encode(callable).decode()}
    text = json.dumps(body, sort_keys=True, **style).replace(*escape).encode()
    assert split(text, step) == others | {"files": files, "callable": callable}


@pytest.mark.parametrize("text", ["A", "QQ", "QQ==QQ==", "=QQQ", "QQ==A", "????", "é", "QUJD\\x"])
@pytest.mark.parametrize("step", [1, 3, 100])
def test_what_is_not_base64_is_marked(text, step):
    body = f'{{"files": {{"bad": "{text}", "good": "QUJD"}}, "callable": ""}}'.encode()
    assert split(body, step)["files"] == {"bad": None, "good": b"ABC"}
