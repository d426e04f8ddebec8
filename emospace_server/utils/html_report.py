"""Rendering of self-contained HTML reports from the Jinja templates in assets/reports/."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from emospace_server import ASSETS


def render_report_files(
    html_path: Path,
    template_name: str,
    results: Mapping[str, Any],
    filters: Mapping[str, Callable[..., object]],
    **template_context: object,
) -> dict[Path, bytes]:
    """Render a report as an HTML page and a JSON file, without writing them.

    Args:
        html_path: Path of the page. The JSON file has the same path with the suffix `.json`.
        template_name: File name of a template in assets/reports/.
        results: The content of the JSON file. Its keys are also template variables.
        filters: Additional Jinja filters, by name.
        **template_context: Template variables that are not written to the JSON file.

    Returns:
        The contents of both files, by path.
    """
    loader = FileSystemLoader(ASSETS / "reports")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters |= filters
    return {
        html_path.with_suffix(".json"): json.dumps(results, indent=1, allow_nan=False).encode(),
        html_path: environment.get_template(template_name).render(results, **template_context).encode(),
    }
