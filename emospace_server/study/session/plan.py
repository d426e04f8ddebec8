"""The ordered steps of a participant's session. A plan is deterministic in the study's seed and the slot."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, Literal

from pydantic import TypeAdapter

from emospace_server.protocol.console import Medium
from emospace_server.protocol.timing import Phase
from emospace_server.study.blocks import StudyBlock
from emospace_server.study.design import StudyDesign
from emospace_server.study.manifest import StudyManifest, TrackId
from emospace_server.study.ordering import create_rng, get_latin_row
from emospace_server.study.phases import create_phases
from emospace_server.study.question_types import BaseQuestion
from emospace_server.study.question_types.matrix import group_into_pages
from emospace_server.study.session.trials import Allocation, Trial, apply_order, create_trials
from emospace_server.utils.frozen_model import FrozenModel

STIMULUS_LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"


class PlanStep(FrozenModel):
    """One screen of a session. A trial's steps share its stimuli. Field names are JSON keys in the log."""

    kind: Literal["consent", "handover", "intro", "practice_over", "break", "question", "sickness", "timed"]
    medium: Medium
    experiment: str = ""
    trial: int = 0  # trial index, unique within the plan
    number: int = 1  # 1-based trial number within its block and medium
    count: int = 1
    practice: bool = False
    item: str | None = None
    stimuli: tuple[str, ...] = ()  # stimulus ids, in letter order
    question: str = ""
    rated: int | None = None  # index of the stimulus that a rating of a pair refers to
    group: str | None = None
    phases: tuple[Phase, ...] = ()  # of a timed step
    hidden: bool = False  # whether the question is asked on gray, after the trial's timed exposure
    rows: tuple[str, ...] = ()  # the question ids of a matrix page; `question` is the first

    @property
    def requires_answer(self) -> bool:
        """Whether the step is completed by an answer rather than by Continue."""
        return self.kind in ("consent", "question", "sickness")

    @property
    def is_redoable(self) -> bool:
        """Whether a redo of the trial repeats this step."""
        return self.requires_answer or self.kind == "timed"


SessionPlan = tuple[PlanStep, ...]
PLAN_ADAPTER: TypeAdapter[SessionPlan] = TypeAdapter(SessionPlan)


def get_planned_count(design: StudyDesign, track: TrackId) -> int:
    """Return the number of participants that `design` plans for `track`."""
    return design.rankers if track == "ranking" else design.participants


def get_required_media(manifest: StudyManifest, track: TrackId) -> tuple[Medium, ...]:
    """Return the media that a session on `track` needs a station for, VR first."""
    used = {medium for block in manifest.get_blocks(track) for medium in block.media}
    if "vr" not in used:
        return ("desktop",)
    return ("vr", "desktop") if "desktop" in used else ("vr",)


def create_plan(manifest: StudyManifest, track: TrackId, slot: int) -> SessionPlan:
    """Return all steps of a session on `track`, counterbalanced by the 0-based `slot`."""
    medium = get_required_media(manifest, track)[-1]  # prefer the desktop: forms are easier with a keyboard
    design = manifest.design
    group = design.get_group(slot) if track == "vr" else None
    allocation = Allocation(slot, group, slot // len(design.groups) if group else slot)
    trials = [[PlanStep(kind="consent", medium=medium)]]
    for block in _order_blocks(design, manifest.get_blocks(track, group), allocation.row_index):
        for block_medium in _order_media(block.media, allocation.row_index) or [medium]:
            if block_medium != medium:
                trials.append([PlanStep(kind="handover", medium=block_medium)])
            medium = block_medium
            trials += _BlockPlanner(manifest, block, medium, allocation).generate_steps()
    return tuple(
        step.model_copy(update={"trial": index, "group": group})
        for index, steps in enumerate(trials)
        for step in steps
    )


def summarize_plan(manifest: StudyManifest, plan: SessionPlan) -> tuple[int, Medium | None]:
    """Return the number of experiment answers in `plan`, and the first medium of a two-media block.

    The count excludes practice and intake. The medium is None if no block uses two media.
    """
    steps = [(step, manifest.design.get_block(step.experiment)) for step in plan if step.kind == "question"]
    first_medium = next((step.medium for step, block in steps if len(block.media) > 1), None)
    answer_counts = (
        len(step.rows) or 1 for step, block in steps if not step.practice and block.kind != "intake"
    )
    return sum(answer_counts), first_medium


def _order_blocks(design: StudyDesign, blocks: Sequence[StudyBlock], row_index: int) -> list[StudyBlock]:
    """Permute the blocks of each `counterbalance` list among their positions, by a balanced Latin square."""
    ordered = list(blocks)
    for names in design.counterbalance:
        positions = [index for index, block in enumerate(blocks) if block.experiment in names]
        for target, source in zip(positions, get_latin_row(positions, row_index), strict=True):
            ordered[target] = blocks[source]
    return ordered


def _order_media(media: Sequence[Medium], row_index: int) -> Sequence[Medium]:
    """Reverse `media` for rows 1 and 2 of every 4, which crosses media order with the alternating sides."""
    return media[::-1] if (row_index + row_index // 2) % 2 else media


class _BlockPlanner:
    """Generates the steps of one block in one medium for one participant."""

    def __init__(
        self, manifest: StudyManifest, block: StudyBlock, medium: Medium, allocation: Allocation
    ) -> None:
        self._manifest, self._block, self._medium, self._allocation = manifest, block, medium, allocation
        self._seed = manifest.design.seed, block.experiment, medium, allocation.slot
        self._jitter_rng = create_rng(*self._seed, "jitter")

    def generate_steps(self) -> Iterator[list[PlanStep]]:
        """Yield the steps, as one list for each trial."""
        block = self._block
        if block.get_instructions(self._allocation.group):
            yield [self._create_step("intro")]
        if block.duration:
            interval = block.duration, block.duration
            phases = create_phases("fixation" if block.cross else "rest", interval, self._jitter_rng)
            yield [self._create_step("timed", phases=phases)]
        if block.has_stimuli:
            if practice_trials := list(self._generate_trials(practice=True)):
                yield from (*practice_trials, [self._create_step("practice_over")])
            yield from self._generate_trials(practice=False)
        else:
            yield from ([step] for step in self._create_question_steps(self._order_form_questions()))
        if block.sickness_check and (self._medium == "vr" or "vr" not in block.media):
            yield [self._create_step("sickness")]

    def _create_step(self, kind: Any, **fields: Any) -> PlanStep:
        return PlanStep(kind=kind, medium=self._medium, experiment=self._block.experiment, **fields)

    def _order_form_questions(self) -> Iterator[BaseQuestion]:
        """Apply the block's `order` within each of its scales, and among its other questions."""
        block = self._block
        for scale_names, questions in groupby(
            block.questions,
            lambda question: [name for name in block.scales if question.id.startswith(f"{name}.")],
        ):
            yield from apply_order(block, list(questions), self._allocation, *self._seed, *scale_names)

    def _create_question_steps(self, questions: Iterable[BaseQuestion], **fields: Any) -> Iterator[PlanStep]:
        uses_matrix = self._block.matrix and self._medium == "desktop"
        for page in group_into_pages(questions) if uses_matrix else ([question] for question in questions):
            rows = tuple(question.id for question in page) if len(page) > 1 else ()
            yield self._create_step("question", question=page[0].id, rows=rows, **fields)

    def _generate_trials(self, practice: bool) -> Iterator[list[PlanStep]]:
        block, allocation = self._block, self._allocation
        items = self._manifest.get_items(block, allocation.group, practice)
        trials = create_trials(self._manifest.design, block, items, self._medium, allocation)
        for number, trial in enumerate(trials, 1):
            yield list(self._generate_trial_steps(trial, number=number, count=len(trials), practice=practice))
            if not practice and block.break_every and not number % block.break_every and number < len(trials):
                yield [self._create_step("break")]

    def _generate_trial_steps(self, trial: Trial, **fields: Any) -> Iterator[PlanStep]:
        block, phases = self._block, self._block.phases
        fields["item"] = trial.item.id
        if phases:
            exposure = phases.create_exposure(self._jitter_rng)
            yield self._create_step("timed", phases=exposure, stimuli=trial.stimuli, **fields)
        specs = {question.id: question for question in block.questions}
        for rated, entries in groupby(block.order_questions(), lambda entry: entry[1]):
            questions = [specs[question_id] for question_id, _ in entries]
            yield from self._create_question_steps(
                questions, rated=rated, stimuli=trial.stimuli, hidden=bool(phases), **fields
            )
        if phases and (rest := phases.create_rest(self._jitter_rng)):
            yield self._create_step("timed", phases=rest, **fields)
