"""Arranges the contents of report.json into the sections of the report's page."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from emospace_server.study.results.figures import (
    ReportFigure,
    render_block_figures,
    render_change_figures,
    render_check_figures,
)
from emospace_server.study.results.stats import StatsResult


@dataclass(frozen=True)
class ReportSection:
    """A section of the page. `label` is its link's text, and `name` identifies its blocks."""

    kind: Literal["checks", "block", "changes", "scales"]
    label: str
    name: str = ""
    outcomes: Sequence[StatsResult] = ()
    figures: Sequence[ReportFigure] = ()


def create_sections(results: StatsResult) -> list[ReportSection]:
    """Return the manipulation checks, each block with its changes, the scales, and the intake."""
    sections: list[ReportSection] = []
    intake_sections: list[ReportSection] = []
    if checks := [outcome for outcome in results["outcomes"] if outcome["manipulation_check"]]:
        sections.append(
            ReportSection("checks", "Manipulation check", "", checks, render_check_figures(checks))
        )
    for name, experiment in results["experiments"].items():
        modeled, changes = [], defaultdict(list)
        for outcome in (outcome for outcome in results["outcomes"] if outcome["experiments"][-1] == name):
            if outcome["change"]:
                changes[" to ".join(" + ".join(outcome[key]) for key in ("baseline", "experiments"))].append(
                    outcome
                )
            else:
                modeled.append(outcome)
        if experiment["questions"] or modeled:
            label = f"Experiment {name}" if name[0].isdigit() else name.capitalize()
            section = ReportSection(
                "block", label, name, modeled, render_block_figures(name, experiment, modeled)
            )
            (intake_sections if experiment["kind"] == "intake" else sections).append(section)
        sections += (
            ReportSection("changes", span.capitalize(), span, outcomes, render_change_figures(outcomes))
            for span, outcomes in changes.items()
        )
    if results["scales"]:
        sections.append(ReportSection("scales", "Scales"))
    return sections + intake_sections
