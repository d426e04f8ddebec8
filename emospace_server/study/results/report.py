"""A study's report: a self-contained HTML page, and its numbers as JSON."""

import base64
from collections.abc import Callable
from pathlib import Path

from emospace_server.study.outputs import write_outputs
from emospace_server.study.results import formatting
from emospace_server.study.results.analysis import analyze_sample
from emospace_server.study.results.methods import compose_methods
from emospace_server.study.results.methods_analysis import describe_attention_rule
from emospace_server.study.results.sample import StudySample
from emospace_server.study.results.sections import create_sections
from emospace_server.study.results.stats import StatsResult
from emospace_server.utils.html_report import render_report_files

TEMPLATE_FILTERS: dict[str, Callable[..., object]] = {
    "format_number": formatting.format_number,
    "format_exact": formatting.format_exact,
    "format_degrees": formatting.format_degrees,
    "format_interval": formatting.format_interval,
    "format_p_value": formatting.format_p_value,
    "format_count": formatting.format_count,
    "format_medium": lambda name: formatting.MEDIUM_LABELS.get(name, name),
    "to_base64": lambda data: base64.b64encode(data).decode(),
}


def write_report(sample: StudySample, html_path: Path) -> StatsResult:
    """Write the report to `html_path` and its JSON file beside it. Return the contents of the JSON file."""
    results = analyze_sample(sample)
    results["methods"] = compose_methods(sample, results)
    design = sample.study.design
    disabled_blocks = [
        block
        for block in design.blocks
        if block.kind == "ranking" and block.experiment not in results["experiments"]
    ]
    files = render_report_files(
        html_path,
        "study.html",
        results,
        TEMPLATE_FILTERS,
        design=design,
        disabled_blocks=disabled_blocks,
        sections=create_sections(results),
        attention_rule=describe_attention_rule(design),
    )
    write_outputs(sample.study.directory, files, sample.studies_by_participant)
    return results
