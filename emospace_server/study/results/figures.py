"""The report's SVG figures, including the six panels of the paper's Figure 9."""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from matplotlib import rc_context
from matplotlib.axes import Axes

from emospace_server.study.results.formatting import format_exact
from emospace_server.study.results.plots import (
    FIGURE_WIDTH,
    MATPLOTLIB_STYLE,
    SummaryRows,
    plot_answer_distribution,
    plot_changes,
    plot_means,
    to_svg,
)
from emospace_server.study.results.stats import StatsResult

PAPER_PANELS = {  # the matching panel of the paper's Figure 9, by (experiment, figure title)
    ("ranking", "Mean rank"): "a",
    ("3", "Answers: category"): "b",
    ("3", "Answers: activation"): "c",
    ("3", "Accuracy"): "d",
    ("perceived", "Ratings by medium"): "e",
    ("post", "Ratings"): "f",
}
MAX_PLOTTED_OPTIONS = 12  # a question with more options gets only a table
MAX_PLOTTED_STIMULI = 60

Plot = tuple[str, Axes]  # with its title


@dataclass(frozen=True)
class ReportFigure:
    """A rendered figure. `panel` is the letter of the matching panel in the paper's Figure 9, if any."""

    title: str
    svg: bytes
    panel: str | None


def render_block_figures(
    name: str, experiment: StatsResult, outcomes: Sequence[StatsResult]
) -> list[ReportFigure]:
    """Render the entry `name` of report.json's `experiments`, and the `outcomes` that its section shows."""
    if not experiment["n"] or experiment["kind"] == "intake":
        return []
    modeled = [
        outcome for outcome in outcomes if outcome["model"]["effects"] and not outcome["supplementary"]
    ]
    return _render_plots(_iter_block_plots(experiment, modeled), name)


def render_check_figures(outcomes: Sequence[StatsResult]) -> list[ReportFigure]:
    """Render the mean of each stimulus, for each of `outcomes` whose manipulation check lists them."""
    return _render_plots(
        (
            f"{outcome['name']}, by stimulus",
            plot_means(
                {name: {summary["level"]: summary} for name, summary in stimuli.items()},
                outcome["bounds"],
                _format_axis_label([outcome]),
            ),
        )
        for outcome in outcomes
        if 0 < len(stimuli := outcome["manipulation_check"]["stimuli"]) <= MAX_PLOTTED_STIMULI
    )


def render_change_figures(outcomes: Sequence[StatsResult]) -> list[ReportFigure]:
    """Render the values before and after, for each of `outcomes`."""
    return _render_plots(
        (
            outcome["name"],
            plot_changes(
                outcome["change"]["groups"] or {"": outcome["change"]},
                [" + ".join(outcome[key]) for key in ("baseline", "experiments")],
                outcome["bounds"],
                _format_axis_label([outcome]),
            ),
        )
        for outcome in outcomes
        if outcome["change"]["pairs"]
    )


def _render_plots(lazy_plots: Iterable[Plot], experiment_name: str = "") -> list[ReportFigure]:
    """Render plots that are created during the iteration, so that the style applies to them."""
    with rc_context(MATPLOTLIB_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser renders the text with its own fonts
        plots = list(lazy_plots)
        width = FIGURE_WIDTH if len(plots) > 1 else 2.08 * FIGURE_WIDTH  # one figure spans both page columns
        return [
            ReportFigure(title, to_svg(axes, width), PAPER_PANELS.get((experiment_name, title)))
            for title, axes in plots
        ]


def _format_axis_label(measures: Sequence[StatsResult]) -> str:
    """Describe the scale of outcomes or questions that have the same bounds."""
    if proportion_of := measures[0].get("proportion_of"):
        return "Correct" if proportion_of == "correct" else f"Share of choices for {proportion_of}"
    all_ends = {(measure.get("low"), measure.get("high")) for measure in measures}
    ends = all_ends.pop() if len(all_ends) == 1 else ("", "")
    minimum, maximum = (
        format_exact(bound) + (f" ({label})" if label else "")
        for bound, label in zip(measures[0]["bounds"], ends, strict=True)
    )
    return f"{'Score' if measures[0].get('table') == 'scores' else 'Rating'}, from {minimum} to {maximum}"


def _iter_model_plots(outcomes: Sequence[StatsResult]) -> Iterator[Plot]:
    """Yield a plot of each two-way interaction, and of each factor that is in none."""
    by_group: dict[str, dict[str, StatsResult]] = {}
    for outcome in outcomes:
        effects = [effect for effect in outcome["model"]["effects"].values() if len(effect["factors"]) <= 2]
        crossed_factors = {name for effect in effects if effect["factors"][1:] for name in effect["factors"]}
        for effect in effects:
            factors, rows = effect["factors"], defaultdict[str, dict[str, StatsResult]](dict)
            for cell in effect["means"]:
                series = cell["levels"][0] if factors[1:] else ""
                rows[cell["levels"][-1]][series] = cell["observed"] | cell
            if list(outcome["model"]["effects"]) == ["group"] and not outcome["proportion_of"]:
                by_group[outcome["name"]] = {group: row[""] for group, row in rows.items()}
            elif factors[1:] or factors[0] not in crossed_factors:
                scale = None if outcome["proportion_of"] else outcome["bounds"]
                title = f"{outcome['name']}, by {' and '.join(factors[::-1])}"
                yield title, plot_means(rows, scale, _format_axis_label([outcome]))
    yield from _iter_scale_plots("By group", by_group, {outcome["name"]: outcome for outcome in outcomes})


def _iter_scale_plots(
    title: str,
    rows: SummaryRows,
    measures: dict[str, StatsResult],
    reference_values: dict[str, float] | None = None,
) -> Iterator[Plot]:
    """Yield one plot of `rows` for each scale that their `measures` have, by row name."""
    names_by_bounds = defaultdict(list)
    for name in rows:
        names_by_bounds[tuple(measures[name]["bounds"])].append(name)
    for bounds, names in names_by_bounds.items():
        label = _format_axis_label([measures[name] for name in names])
        suffix = f", {' to '.join(map(format_exact, bounds))}" if len(names_by_bounds) > 1 else ""
        yield (
            title + suffix,
            plot_means({name: rows[name] for name in names}, bounds, label, reference_values),
        )


def _iter_block_plots(experiment: StatsResult, outcomes: Sequence[StatsResult]) -> Iterator[Plot]:
    """Yield the plots of the modeled `outcomes`, then those that the block's own statistics support."""

    def select_questions(key: str) -> dict[str, StatsResult]:
        return {name: question for name, question in experiment["questions"].items() if question.get(key)}

    yield from _iter_model_plots(outcomes)
    if questions := select_questions("share"):
        treatment = next(iter(experiment["conditions"]))
        rows = {name: {treatment: question["share"]} for name, question in questions.items()}
        yield "Choices", plot_means(rows, None, f"Share of choices for {treatment}", dict.fromkeys(rows, 0.5))
    questions = select_questions("conditions")
    rows = {name: question["conditions"] for name, question in questions.items()}
    yield from _iter_scale_plots("Ratings", rows, questions)
    if questions := select_questions("methods"):
        rows = {name: question["methods"] for name, question in questions.items()}
        yield "Mean rank", plot_means(rows, (1, len(experiment["conditions"])), "Mean rank (1 is best)")
    for name, question in select_questions("chance").items():
        if 1 / question["chance"] <= MAX_PLOTTED_OPTIONS:
            yield f"Answers: {name}", plot_answer_distribution(question["media"])
    if questions := select_questions("accuracy"):
        rows = {name: question["accuracy"] for name, question in questions.items()}
        chance_levels = {name: question["chance"] for name, question in questions.items()}
        yield "Accuracy", plot_means(rows, None, "Correct", chance_levels)
    modeled_names = {outcome["name"] for outcome in outcomes}
    yield from _iter_rating_plots(
        {
            name: question
            for name, question in select_questions("bounds").items()
            if question["type"] != "number" and ("t_test" in question or name not in modeled_names)
        }
    )


def _iter_rating_plots(questions: dict[str, StatsResult]) -> Iterator[Plot]:
    by_medium: dict[str, dict[str, StatsResult]] = {}
    standalone, tasks = {}, {}
    for name, question in questions.items():
        if "media" in question:
            by_medium[name] = {medium: result["summary"] for medium, result in question["media"].items()}
        elif "summary" in question and "about" in question:
            tasks[task := question.get("task", name)] = question
            by_medium.setdefault(task, {})[question["about"]] = question["summary"]
        elif "summary" in question:
            standalone[name] = {"": question["summary"]}
    yield from _iter_scale_plots("Ratings by medium", by_medium, questions | tasks)
    reference_values = {
        name: questions[name]["t_test"]["against"] for name in standalone if "t_test" in questions[name]
    }
    yield from _iter_scale_plots("Ratings", standalone, questions, reference_values)
