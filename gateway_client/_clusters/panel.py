"""How clusters and options look in a notebook. Controls need ipywidgets; the summary does not."""

from __future__ import annotations

import json
from collections.abc import Callable, Coroutine, Mapping
from html import escape
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from dask.utils import format_bytes

from .._errors import GatewayError
from .._transport.background import background

if TYPE_CHECKING:
    from .._options import Options
    from .._reports import ClusterReport, WorkerGroup
    from .session import Attachment


def mime_bundle(text: str, html: str | None, widget: Callable[[], Any]) -> dict[str, Any]:
    bundle = widget()._repr_mimebundle_() if find_spec("ipywidgets") else {}
    return {**bundle, "text/plain": text} | ({"text/html": html} if html else {})


def cluster_html(attachment: Attachment) -> str:
    report = attachment.report
    rows = {"Status": escape(attachment.state)}
    if report and report.reason:
        rows["Reason"] = escape(report.reason.message)
    elif report:
        for group in report.groups:
            prefix = f"{escape(group.name)}: " * (len(report.groups) > 1)
            rows |= {prefix + label: text for label, text in _group_rows(group).items()}
        if link := report.dashboard_link:
            rows["Dashboard"] = (
                f'<a href="{escape(link)}" target="_blank" rel="noreferrer"><u>Open</u></a>'
            )
    cell = 'style="text-align: left; padding: 0 1em 0 0"'
    table = "".join(f"<tr><th {cell}>{k}</th><td {cell}>{v}</td></tr>" for k, v in rows.items())
    title = escape(str((report and report.alias) or attachment.name or ""))
    return f'<h3 style="margin: 0.3em 0">Cluster {title}</h3><table>{table}</table>'


def _group_rows(group: WorkerGroup) -> dict[str, str]:
    bounds = "" if group.minimum is None else f", adapting from {group.minimum} to {group.maximum}"
    rows = {
        "Workers": f"{group.running} of {group.target}{bounds}",
        "Cores": f"{group.running * group.cores:g}",
        "Memory": format_bytes(group.running * group.memory),
    }
    if trouble := group.problem.message if group.problem else group.waiting:
        rows["Note"] = escape(trouble)
    return rows


def cluster_panel(attachment: Attachment) -> Any:
    import ipywidgets as widgets

    groups = attachment.report.groups if attachment.report else []
    which = widgets.Dropdown(options=[group.name for group in groups], description="Group")
    api, summary, notice = attachment.api, widgets.HTML(cluster_html(attachment)), widgets.HTML()
    attachment.observers.append(lambda: setattr(summary, "value", cluster_html(attachment)))

    def number(label: str, value: int) -> Any:
        most = max((group.limit for group in groups), default=1000)
        return widgets.BoundedIntText(
            value, min=0, max=most, description=label, layout={"width": "12em"}
        )

    def button(label: str, request: Callable[[str], Coroutine[Any, Any, ClusterReport]]) -> Any:
        async def send() -> None:
            try:
                await attachment.change(request)
                notice.value = ""
            except GatewayError as error:
                notice.value = escape(str(error))

        control = widgets.Button(description=label, layout={"width": "6em"})
        control.on_click(lambda _: background().submit(send()))
        return control

    count = number("Workers", groups[0].target if groups else 0)
    minimum, maximum = number("Minimum", 0), number("Maximum", 4)
    scale = button("Scale", lambda name: api.scale(name, count.value, group=which.value))
    adapt = button(
        "Adapt", lambda name: api.adapt(name, minimum.value, maximum.value, True, which.value)
    )
    first_row = [count, scale, *[which] * (len(groups) > 1)]
    return widgets.VBox(
        [summary, widgets.HBox(first_row), widgets.HBox([minimum, maximum, adapt]), notice]
    )


def options_form(options: Options) -> Any:
    import ipywidgets as widgets

    notice = widgets.HTML()
    cells = []
    for name, field in options._fields.items():
        cells += [widgets.Label(field["label"] or name), _control(options, name, field, notice)]
    grid = widgets.GridBox(
        cells, layout={"grid_template_columns": "max-content max-content", "grid_gap": "0 1em"}
    )
    return widgets.VBox([grid, notice])


def _control(options: Options, name: str, field: Mapping[str, Any], notice: Any) -> Any:
    import ipywidgets as widgets

    kind = field["spec"]["type"]
    is_json = kind not in ("int", "float", "bool", "string", "select")

    def shown(value: Any) -> Any:
        return json.dumps(value, ensure_ascii=False) if is_json else value

    def on_edit(change: Mapping[str, Any]) -> None:
        try:
            options[name] = json.loads(change["new"] or "{}") if is_json else change["new"]
            notice.value = ""
        except ValueError as error:
            is_not_json = isinstance(error, json.JSONDecodeError)
            why = 'write it as JSON, such as {"NAME": "value"}.' if is_not_json else error
            text = escape(f"{name} is unchanged: {why}")
            notice.value = f'<span style="color: crimson">{text}</span>'

    if kind == "select":
        control = widgets.Dropdown(options=field["spec"]["options"], value=options[name])
    else:
        classes = {"int": widgets.IntText, "float": widgets.FloatText, "bool": widgets.Checkbox}
        control = classes.get(kind, widgets.Text)(shown(options[name]))
        control.continuous_update = False
    control.observe(on_edit, "value")
    options._observers.append(
        lambda key, new: setattr(control, "value", shown(new)) if key == name else None
    )
    return control
