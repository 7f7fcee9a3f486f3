"""Brings a job's files, and the results and outputs that it needs, onto the driver's disk."""

from __future__ import annotations

import base64
import json
import pickle
import sys
import zipfile
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ..requests import Gateway
from . import results


def fetch_files(gateway: Gateway, orders: dict[str, Any], scratch: Path) -> None:
    """Afterwards `scratch` has `work/`, `orders.json`, the inputs, and any `callable`."""
    (scratch / "work").mkdir()
    archive, listing = scratch / "files.zip", scratch / "uploads.json"
    gateway.download("/files", archive)
    with zipfile.ZipFile(archive) as opened:
        opened.extractall(scratch)
    archive.unlink()
    # The archive only names the files that were uploaded by themselves.
    for number, name in enumerate(json.loads(listing.read_bytes()) if listing.exists() else []):
        (scratch / name).parent.mkdir(parents=True, exist_ok=True)
        gateway.download(f"/files/{number}", scratch / name)
    for source in orders["outputs_of"]:
        _fetch_outputs(gateway, source["job"], scratch / "work" / source["directory"])
    for path in (scratch / "work").rglob("*"):
        path.chmod(0o700)
    for job, format in orders["inputs"].items():
        if format == "items":
            _fetch_items(gateway, job, _input_path(orders, scratch, job))
        elif format:
            gateway.download(f"/inputs/{quote(job)}", _input_path(orders, scratch, job))
    (scratch / "orders.json").write_text(json.dumps(orders))


def read_input(orders: dict[str, Any], scratch: Path, job: str) -> Any:
    """Return the result of a job that this one has waited for, or None if it had none."""
    format = orders["inputs"][job]
    return format and results.load(format, _input_path(orders, scratch, job).read_bytes())


def read_items(orders: dict[str, Any], scratch: Path) -> list[Any] | None:
    """Return a map's items, unless they follow its callable. Exits if they are no list."""
    if (job := orders["map"]["result_of"]) is None:
        values: list[Any] | None = orders["map"]["values"]
        return values
    try:
        return results.as_items(read_input(orders, scratch, job))
    except Exception as error:  # Unpickling may raise anything.
        sys.exit(f"The result of the job {job!r} gives no items: {error}")


def _fetch_outputs(gateway: Gateway, job: str, directory: Path) -> None:
    route, cursor = f"/inputs/{quote(job)}", ""
    directory.mkdir(parents=True, exist_ok=True)
    while cursor is not None:
        page = json.loads(gateway.send("GET", f"{route}/outputs?cursor={quote(cursor)}"))
        for output in page["items"]:
            # A second file of one name would replace the first in silence, or the script itself.
            if (path := directory / output["path"]).exists():
                raise FileExistsError(0, f"{output['path']!r} of the job {job!r} is there already")
            path.parent.mkdir(parents=True, exist_ok=True)
            gateway.download(f"{route}/output?path={quote(output['path'])}", path)
        cursor = page["next"]


def _fetch_items(gateway: Gateway, job: str, path: Path) -> None:
    """Write the results of a map in the format `items`. A failed item has None."""
    route, cursor, found = f"/inputs/{quote(job)}/items", 0, {}
    while (page := json.loads(gateway.send("GET", f"{route}?with_data=1&cursor={cursor}")))[
        "items"
    ]:
        for item in page["items"]:
            format = None if item["failure"] else item["format"]
            if format and item["data"] is None:
                found[item["index"]] = format, gateway.send("GET", f"{route}/{item['index']}")
            else:
                found[item["index"]] = format, base64.b64decode(item["data"] or "")
        cursor = page["cursor"]
    count = max(found, default=-1) + 1
    path.write_bytes(pickle.dumps([found.get(index, (None, b"")) for index in range(count)]))


def _input_path(orders: dict[str, Any], scratch: Path, job: str) -> Path:
    return scratch / f"input-{list(orders['inputs']).index(job)}"
