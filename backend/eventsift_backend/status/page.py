"""The report as one self-contained HTML page."""

import base64
import hashlib
from functools import cache
from importlib.resources import files

import jinja2

from eventsift_backend.json_types import Json
from eventsift_backend.status.chart import build_learning_curve


@cache
def _read_asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


@cache
def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["timestamp"] = lambda timestamp: timestamp[:16].replace("T", " ") + " UTC"
    environment.filters["count"] = "{:,}".format
    environment.filters["rate"] = lambda rate: "–" if rate is None else f"{rate:.0f}"
    return environment.from_string(_read_asset("page.html"))


def render_page(report: Json) -> bytes:
    html = _load_template().render(
        **report, build_curve=build_learning_curve, style=_read_asset("page.css"), script=_read_asset("page.js")
    )
    return html.encode(errors="replace")


def build_content_security_policy() -> str:
    """Allow only the page's own style and script, whatever a task's text contains."""
    style, script = (
        base64.b64encode(hashlib.sha256(_read_asset(name).encode()).digest()).decode()
        for name in ("page.css", "page.js")
    )
    return (
        f"default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; connect-src 'self'; "
        "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )
