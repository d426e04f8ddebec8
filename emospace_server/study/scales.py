"""Multi-item questionnaires: a `[scales.NAME]` table, and the CSV file of its items."""

import re
import unicodedata
from collections import Counter
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError

from emospace_server.errors import InputError
from emospace_server.study.fields import DisplayText, OptionalText, ProtocolTable
from emospace_server.study.question_types import RatingQuestion
from emospace_server.study.question_types.base import ScaleItem
from emospace_server.study.validation_errors import format_validation_error
from emospace_server.utils.csv import CsvRow, parse_path, read_table, to_digit_pattern
from emospace_server.utils.table_schema import MISSPELLING_SIMILARITY, Column, TableSchema

MAX_SCALE_ITEMS = 500
REVERSE_PATTERN = re.compile(r"r|rev|reversed?|-|-1|ja|是", re.IGNORECASE)  # besides yes, true, 1 and x
FORWARD_PATTERN = re.compile(r"\+|\+1|nein|否", re.IGNORECASE)
SCALE_SCHEMA = TableSchema(
    columns=(
        Column("item", synonyms=("id", "code", "item id", "item no", "item number")),
        Column("text", synonyms=("question", "wording", "item text", "statement")),
        Column("subscale", synonyms=("factor", "dimension")),
        Column("reverse", synonyms=("reversed", "reverse scored", "reverse coded", "reverse keyed")),
        Column("expected"),
        Column("low"),
        Column("high"),
    ),
    required=[["item", "text"]],
    validates_other_names=True,
)


class ScaleSpec(ProtocolTable):
    """A questionnaire whose items are ratings from `least` to `most`."""

    file: DisplayText
    prompt: OptionalText = ""
    least: int = 1
    most: int
    low: OptionalText = ""
    high: OptionalText = ""
    labels: tuple[OptionalText, ...] = ()
    scoring: Literal["mean", "sum"] = "mean"
    total: bool = Field(default=True, description="If false, only the subscales are scored")
    least_answered: float = Field(default=0.8, gt=0, le=1, description="The fraction that a score needs")

    def get_path(self, directory: Path) -> Path:
        """Return the path of the items file, for the study in `directory`."""
        return directory / parse_path(self.file)

    def create_question(self, **fields: Any) -> RatingQuestion:
        """Return a rating on this scale. Raise `InputError` if the scale or `fields` are invalid."""
        table = (
            self.model_dump(exclude={"file", "scoring", "total", "least_answered"})
            | {"type": "rating"}
            | fields
        )
        try:
            return RatingQuestion.model_validate(table)
        except ValidationError as error:
            raise InputError(format_validation_error(error, table)) from None


def read_scale_questions(directory: Path, name: str, scale: ScaleSpec) -> list[RatingQuestion]:
    """Read the items of the scale `name`, as questions whose ids are `name.item`."""
    path = scale.get_path(directory)
    rows = read_table(path, SCALE_SCHEMA)
    if not 0 < len(rows) <= MAX_SCALE_ITEMS:
        raise InputError(f"{path} must have 1 to {MAX_SCALE_ITEMS} items, not {len(rows)}")
    subscales: dict[str, str] = {}  # the first spelling, by its key
    questions: dict[str, RatingQuestion] = {}
    for row in rows:
        item = "_".join(row["item"].lower().split())
        if item in questions:
            raise row.create_error(f"item {item!r} occurs twice; it must be unique")
        fields: dict[str, Any] = {key: row.cells[key] for key in ("low", "high") if row.cells.get(key)}
        fields |= {"id": f"{name}.{item}", "text": row["text"]}
        is_reversed = _parse_reverse(row)
        if row.cells.get("expected"):
            fields["expected"] = row.parse_integer("expected", scale.least, scale.most)
        else:
            subscale = row.cells.get("subscale")
            fields["scale"] = ScaleItem.model_construct(
                name=name,
                item=item,
                subscale=subscales.setdefault(_to_subscale_key(subscale), subscale) if subscale else None,
                reverse=is_reversed,
            ).model_dump()
        try:
            questions[item] = scale.create_question(**fields)
        except InputError as error:
            raise row.create_error(str(error)) from None
    _validate_subscales(rows)
    return list(questions.values())


def _parse_reverse(row: CsvRow) -> bool:
    cell = row.cells.get("reverse", "")
    if not cell or FORWARD_PATTERN.fullmatch(cell):
        return False
    return bool(REVERSE_PATTERN.fullmatch(cell)) or row.parse_boolean("reverse")


def _to_subscale_key(name: str) -> str:
    """Return a key that is equal for `Spatial presence` and `spatial-presence.`"""
    return re.sub(r"[\s_.,;:]|(?<=\w)-(?=\w)", "", unicodedata.normalize("NFKC", name).casefold())


def _validate_subscales(rows: list[CsvRow]) -> None:
    """Reject a subscale column that has merged cells, or a misspelling that would form a subscale."""
    scored_rows = [row for row in rows if "subscale" in row.cells and not row.cells.get("expected")]
    counts = Counter(_to_subscale_key(row.cells["subscale"]) for row in scored_rows if row.cells["subscale"])
    common_names = [name for name, count in counts.items() if count > 1]
    for row in scored_rows if counts else ():
        key = _to_subscale_key(name := row.cells["subscale"])
        if not name and not common_names:
            raise row.create_error(
                "subscale is empty, and no subscale has two items; write the subscale in each of its rows "
                "(a merged cell fills only its first row)"
            )
        if counts[key] == 1 and not to_digit_pattern(key):
            for match in get_close_matches(key, common_names, 1, MISSPELLING_SIMILARITY):
                raise row.create_error(
                    f"the subscale {name!r} has only this item; did you mean {match}? "
                    "Correct it, or give it a distinct name"
                )
