"""Renders the HTML templates in this directory."""

from pathlib import Path
from typing import Any

import jinja2


def render_template(name: str, /, **variables: Any) -> str:
    """Every variable is escaped."""
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    return templates.get_template(name).render(variables)
