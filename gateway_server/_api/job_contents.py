"""The pages of a job's outputs and items, which its owner and later jobs' drivers both read."""

import base64
import re

from .._errors import NoOutput
from .context import Context
from .models import job_contents as models


async def output_page(context: Context, key: str, query: models.OutputsQuery) -> models.OutputPage:
    found = await context.job_outputs.page(key, query.cursor, query.limit + 1)
    page = [models.OutputReport(path=one.path, size=one.size) for one in found[: query.limit]]
    return models.OutputPage(items=page, next=page[-1].path if len(found) > len(page) else None)


async def item_page(context: Context, key: str, query: models.ItemsQuery) -> models.ItemPage:
    found = await context.registry.map_items.page(
        key, query.cursor, query.limit, with_data=query.with_data, only_failed=query.only_failed
    )
    items = [
        models.ItemReport(
            index=one.end.index,
            status="failed" if one.end.failure else "done",
            failure=one.end.failure,
            attempt=one.end.attempt,
            format=one.format,
            size=one.size,
            data=None if one.data is None else base64.b64encode(one.data).decode(),
        )
        for one in found
    ]
    return models.ItemPage(items=items, cursor=found[-1].number if found else query.cursor)


def item_index(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise NoOutput("An item goes by its index, from 0.")
    return int(text)
