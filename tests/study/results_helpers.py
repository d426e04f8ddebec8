"""Helpers that build custom designs from the induction template, and read their exports."""

import csv

from emospace_server.server.study.simulation import AnswerOptions
from emospace_server.study.design import PROTOCOL_FILENAME
from emospace_server.study.preparation.freeze import freeze_study
from emospace_server.study.preparation.initialization import initialize_study
from emospace_server.study.results.sample import StudySample
from tests.study.log_helpers import create_model_policy, log_session
from tests.study.study_helpers import replace_in_file, write_test_images


def create_custom_study(directory, *, blocks=None, changes=None, files=None):
    """Freeze the induction template with other `blocks` (TOML), text `changes` and `files` (text by name)."""
    initialize_study(directory, "induction", "en")
    path = directory / PROTOCOL_FILENAME
    if blocks:
        settings = path.read_text(encoding="utf-8").partition("\n[[block]]")[0]
        path.write_text(f"{settings}\n{blocks}", encoding="utf-8")
    replace_in_file(path, changes or {})
    for name, text in (files or {}).items():
        (directory / name).write_text(text, encoding="utf-8")
    write_test_images(directory)
    return freeze_study(directory)


def log_modeled_sample(study, slots, *effects):
    """Log what `simulate --effect` would for each of `slots`, without a server, and return the sample."""
    model = AnswerOptions("realistic", effects).create_model(study.manifest)
    for slot in slots:
        code = f"sim-p{slot + 1:02}"
        log_session(study, code, slot, policy=create_model_policy(model, code), mode="simulated")
    return StudySample.load(study.directory, "simulated")


def read_exported_table(export_directory, name):
    with (export_directory / f"data/description-{name}_data.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def index_outcomes(results):
    """Return the outcomes of report.json by their titles in the R script."""
    return {f"{' + '.join(entry['experiments'])}: {entry['name']}": entry for entry in results["outcomes"]}
