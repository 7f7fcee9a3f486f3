"""What notebooks display: a widget if ipywidgets is installed, and the form for `Options`."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, MutableMapping
from html import escape
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ipywidgets import Widget


def mime_bundle(text: str, html: str | None, widget: Callable[[], Widget]) -> dict[str, Any]:
    """Return what `_repr_mimebundle_` returns. `widget` is called only if ipywidgets is there."""
    bundle = widget()._repr_mimebundle_() if find_spec("ipywidgets") else {}
    return {**bundle, "text/plain": text} | ({"text/html": html} if html else {})


class OptionsForm:
    """A control for each of `fields`. An edit is written to `values`, which may refuse it."""

    def __init__(
        self, fields: Mapping[str, Mapping[str, Any]], values: MutableMapping[str, Any]
    ) -> None:
        import ipywidgets as widgets

        self._fields, self._values = fields, values
        self._notice = widgets.HTML()
        self._controls = {name: self._control(name) for name in fields}
        cells = []
        for name, control in self._controls.items():
            cells += [widgets.Label(fields[name]["label"] or name), control]
        layout = {"grid_template_columns": "max-content max-content", "grid_gap": "0 1em"}
        self.widget: Widget = widgets.VBox([widgets.GridBox(cells, layout=layout), self._notice])

    def show(self, name: str, value: object) -> None:
        """Update the control of an option that was assigned."""
        self._controls[name].value = self._displayed(name, value)

    def _control(self, name: str) -> Widget:
        import ipywidgets as widgets

        spec, value = self._fields[name]["spec"], self._displayed(name, self._values[name])
        if spec["type"] == "select":
            control = widgets.Dropdown(options=spec["options"], value=value)
        else:
            classes = {"int": widgets.IntText, "float": widgets.FloatText, "bool": widgets.Checkbox}
            control = classes.get(spec["type"], widgets.Text)(value)
            control.continuous_update = False
        control.observe(lambda change: self._on_edit(name, change["new"]), "value")
        return control

    def _on_edit(self, name: str, entered: Any) -> None:
        try:
            self._values[name] = json.loads(entered or "{}") if self._is_json(name) else entered
            self._notice.value = ""
        except ValueError as error:
            is_not_json = isinstance(error, json.JSONDecodeError)
            why = 'write it as JSON, such as {"NAME": "value"}.' if is_not_json else error
            text = escape(f"{name} is unchanged: {why}")
            self._notice.value = f'<span style="color: crimson">{text}</span>'

    def _is_json(self, name: str) -> bool:
        kind = self._fields[name]["spec"]["type"]
        return kind not in ("int", "float", "bool", "string", "select")

    def _displayed(self, name: str, value: object) -> object:
        return json.dumps(value, ensure_ascii=False) if self._is_json(name) else value
