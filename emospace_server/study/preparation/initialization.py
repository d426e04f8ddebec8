"""Initialization of a study directory from a bundled template."""

import tomllib
from pathlib import Path
from string import Template

from emospace_server import ASSETS
from emospace_server.errors import InputError
from emospace_server.study.design import PROTOCOL_FILENAME
from emospace_server.study.words import find_words_path, list_languages
from emospace_server.utils.files import write_file_atomic


def initialize_study(directory: Path, template: str = "paper", language: str = "en") -> list[str]:
    """Write the files of `template`, and return their names. Raise `InputError` if one already exists.

    Args:
        directory: The study directory to create.
        template: "paper" or "induction".
        language: That of the buttons and messages, and of the template's wording if it has a translation.
    """
    if not (words_path := find_words_path(language)):
        raise InputError(
            f"no translation ships for the language {language!r}; use one of {', '.join(list_languages())}, "
            f"and translate {PROTOCOL_FILENAME} yourself"
        )
    source_directory = ASSETS / "study" / template
    wording_path = source_directory / "wording" / words_path.name
    wording = tomllib.loads(wording_path.read_text(encoding="utf-8")) if wording_path.exists() else {}
    texts = {
        path.name: Template(path.read_text(encoding="utf-8")).substitute(wording, language=language)
        for path in (source_directory / PROTOCOL_FILENAME, *sorted(source_directory.glob("*.csv")))
    }
    texts[PROTOCOL_FILENAME] += words_path.read_text(encoding="utf-8")
    for name in texts:
        if (directory / name).exists():
            raise InputError(f"{directory} already has a {name}; specify a new directory")
    directory.mkdir(parents=True, exist_ok=True)
    for name, text in reversed(texts.items()):
        # With the byte order mark, Excel opens and saves a table as UTF-8.
        write_file_atomic(directory / name, text.encode("utf-8-sig" if name.endswith(".csv") else "utf-8"))
    return list(texts)
