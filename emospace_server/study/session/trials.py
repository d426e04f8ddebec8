"""The trials of a block for one participant: their order, and the stimuli that each one shows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from emospace_server.study.blocks import StudyBlock
from emospace_server.study.design import StudyDesign
from emospace_server.study.manifest import TrialItem
from emospace_server.study.ordering import get_latin_row, shuffle_seeded

T = TypeVar("T")
COUNTERBALANCE_PERIOD = 4  # slots after which each item has appeared on both sides under both media orders


@dataclass(frozen=True)
class Allocation:
    """A participant's position in the design.

    Attributes:
        slot: The 0-based slot, which seeds their random orders.
        group: Their between-subject group, if any.
        row_index: Their 0-based index within that group. It selects the row of each counterbalancing scheme,
            so that every scheme is balanced within every group.
    """

    slot: int
    group: str | None
    row_index: int


@dataclass(frozen=True)
class Trial:
    """An item, and the ids of the stimuli that are shown, in letter order."""

    item: TrialItem
    condition: str | None
    stimuli: tuple[str, ...]


def create_trials(
    design: StudyDesign, block: StudyBlock, items: Sequence[TrialItem], medium: str, allocation: Allocation
) -> list[Trial]:
    """Return the trials of `items` in presentation order."""
    sides = _assign_sides(design.seed, block, items, allocation.row_index)
    # Rotating in this order spreads the conditions evenly within each level of the factors.
    stratified = sorted(items, key=lambda item: [item.labels.get(name, "") for name in block.factors])
    rotations = {item.id: index + allocation.row_index for index, item in enumerate(stratified)}
    trials = [
        Trial(item, condition, (item.get_stimulus(condition).id,) if condition else sides[item.id])
        for item in items
        for condition in block.select_conditions(rotations[item.id], allocation.group)
    ]
    seed = design.seed, block.experiment, medium, allocation.slot
    if not (factor := block.blocked_by):
        return apply_order(block, trials, allocation, *seed)

    def get_level(trial: Trial) -> str | None:
        return trial.condition if factor == "condition" else trial.item.labels.get(factor)

    levels = [
        level
        for level in (block.conditions if factor == "condition" else design.factors[factor])
        if level in map(get_level, trials)
    ]
    positions = {
        level: index for index, level in enumerate(apply_order(block, levels, allocation, *seed, factor))
    }
    if block.trial_order != "fixed":
        trials = shuffle_seeded(trials, *seed)
    return sorted(trials, key=lambda trial: positions.get(get_level(trial) or "", 0))


def apply_order(block: StudyBlock, elements: Sequence[T], allocation: Allocation, *seed: object) -> list[T]:
    """Return `elements` in the block's `order`. A random order depends only on `seed`."""
    if block.trial_order == "random":
        return shuffle_seeded(elements, *seed)
    if block.trial_order == "fixed" or not elements:
        return list(elements)
    # If rotated conditions and positions advanced together, they could be confounded.
    rotation_length = len(block.conditions) if block.assign == "rotate" else 1
    return get_latin_row(elements, allocation.row_index // rotation_length)


def _assign_sides(
    seed: int, block: StudyBlock, items: Sequence[TrialItem], row_index: int
) -> dict[str, tuple[str, ...]]:
    """Return the stimulus order of each item, by item id.

    This is a Latin square: each row rotates every item's stimuli by one position, from evenly distributed
    start offsets.
    """
    sides = {}
    position_count = len(items[0].stimuli) if items else 1
    square_index = row_index // (COUNTERBALANCE_PERIOD if position_count == 2 else position_count)
    for start, item in enumerate(shuffle_seeded(items, seed, block.experiment, "starts", square_index)):
        stimulus_ids = [stimulus.id for stimulus in item.stimuli]
        rotation = (start + row_index) % len(stimulus_ids)
        if position_count > 2:  # otherwise a method would always have the same neighbors
            stimulus_ids = shuffle_seeded(
                stimulus_ids, seed, block.experiment, square_index, start // position_count
            )
        sides[item.id] = (*stimulus_ids[rotation:], *stimulus_ids[:rotation])
    return sides
