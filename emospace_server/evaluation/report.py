"""Output of evaluation results as a self-contained HTML page, as JSON and as a terminal summary."""

import base64
import io
from collections.abc import Iterator, Sequence
from pathlib import Path

from PIL.Image import Image

from emospace_server.emotion.descriptors import PARENTS
from emospace_server.evaluation.generation import MethodOutput
from emospace_server.evaluation.metrics import POSITIVE_PARENT_COUNT
from emospace_server.evaluation.results import METRICS, EvaluationResults
from emospace_server.panorama.contact_sheets import create_contact_sheet
from emospace_server.panorama.decoding import read_image_file
from emospace_server.utils.files import write_file_atomic
from emospace_server.utils.html_report import render_report_files

REPORT_FILE_NAME = "report.html"
THUMBNAIL_WIDTH = 360  # pixels


def write_report(directory: Path, results: EvaluationResults, outputs: Sequence[MethodOutput]) -> None:
    """Write report.html and report.json to `directory`."""
    files = render_report_files(
        directory / REPORT_FILE_NAME,
        "evaluation.html",
        results,
        {"number": lambda value, sign="": f"{value:{sign}z.3f}".replace("-", "−")},
        glossary=METRICS,
        measured=[metric for metric in METRICS if metric not in results["not_measured"]],
        parents=PARENTS,
        sheets=[
            {
                output.name: _encode_contact_sheet(_iterate_labeled_images(results, output, scene_index))
                for output in outputs
            }
            for scene_index in range(len(results["scenes"]))
        ],
    )
    for path, data in files.items():
        write_file_atomic(path, data)


def format_summary(results: EvaluationResults) -> str:
    """Return a line for each method, for each reason to skip metrics, and for differences from the paper."""
    lines = []
    for name, method in results["methods"].items():
        values = (
            f"{METRICS[key].title} {estimate['value']:z.3f}"
            for key, estimate in method["metrics"].items()
            if estimate
        )
        lines.append(f"{name}: {', '.join(values)}")
    skip_reasons = results["not_measured"]
    for reason in dict.fromkeys(skip_reasons.values()):
        titles = [METRICS[key].title for key in skip_reasons if skip_reasons[key] == reason]
        lines.append(f"Not measured: {', '.join(titles)}: {reason}")
    if differences := results["paper_differences"]:
        lines.append(f"Not the paper's settings (see docs/paper.md): {'; '.join(differences)}")
    return "\n".join(lines)


def _iterate_labeled_images(
    results: EvaluationResults, output: MethodOutput, scene_index: int
) -> Iterator[tuple[Image, str]]:
    for index in range(scene_index * len(PARENTS), (scene_index + 1) * len(PARENTS)):
        case = results["shots"][index]
        label = ": ".join(dict.fromkeys([case["emotion"], case["shade"]]))
        yield read_image_file(output.files[index])[1], label


def _encode_contact_sheet(cells: Iterator[tuple[Image, str]]) -> str:
    """Return a data URL of a contact sheet, with the positive emotions above the negative ones."""
    buffer = io.BytesIO()
    create_contact_sheet(cells, POSITIVE_PARENT_COUNT, width=THUMBNAIL_WIDTH).save(
        buffer, "WEBP", quality=75, method=1
    )
    return "data:image/webp;base64," + base64.b64encode(buffer.getvalue()).decode()
