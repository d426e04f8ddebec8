"""Selects the trial and practice items of each block from the stimulus list."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence

from emospace_server.errors import InputError
from emospace_server.study.blocks import StudyBlock
from emospace_server.study.design import GROUP_COLUMN
from emospace_server.study.preparation.draft import StudyDraft
from emospace_server.study.preparation.items import (
    STIMULUS_LIST_FILENAME,
    ItemSpec,
    get_conditions,
    shuffle_stratified,
)

ItemsByExperiment = dict[str, list[ItemSpec]]


def select_items(draft: StudyDraft) -> tuple[ItemsByExperiment, ItemsByExperiment]:
    """Select each block's trial items, then its practice items from those that no block uses in a trial.

    Returns:
        The trial items and the practice items, each by experiment.
    """
    trials: ItemsByExperiment = {block.experiment: [] for block in draft.design.blocks}
    practice: ItemsByExperiment = {name: [] for name in trials}
    blocks = [
        block
        for block in draft.design.blocks
        if block.set and get_conditions(draft.directory, draft.design, block.set)
    ]
    for block in blocks:
        trials[block.experiment] = _select_trial_items(draft, block)
    used_ids = {item.id for items in trials.values() for item in items}
    for block in (block for block in blocks if block.practice):
        name = block.practice_set or block.set
        candidates = [item for item in draft.items if item.set == name and item.id not in used_ids]
        for suffix, pool in _generate_pools(draft, block, candidates, (), is_drawn=True):
            if len(pool) < block.practice:
                raise InputError(
                    f"block {block.experiment} needs {block.practice} unused items of the set {name}{suffix} "
                    f"for practice; add rows to {STIMULUS_LIST_FILENAME}, or lower `trials` or `practice`"
                )
            practice[block.experiment] += pool[: block.practice]
    return trials, practice


def _select_trial_items(draft: StudyDraft, block: StudyBlock) -> list[ItemSpec]:
    """Return the items of `block`: sorted by id if their order is random, else as the list has them."""
    candidates = [item for item in draft.items if item.set == block.set]
    if not candidates:
        raise InputError(
            f"block {block.experiment} needs items of the set {block.set}, and {STIMULUS_LIST_FILENAME} has "
            f"none; write {block.set} in the set column of its rows"
        )
    for item in candidates:
        for column in (name for name in block.factors if name not in item.labels):
            raise item.row.create_error(
                f"{column} is a factor of block {block.experiment}, but is empty or missing"
            )
    balance = block.balance or (block.factors if block.trials else ())
    selected_ids: set[str] = set()
    for suffix, pool in _generate_pools(draft, block, candidates, balance, is_drawn=bool(block.trials)):
        if len(pool) < (block.trials or 1):
            raise InputError(
                f"block {block.experiment} needs {block.trials or 1} items of the set {block.set}{suffix}, "
                f"and {STIMULUS_LIST_FILENAME} has {len(pool)}"
            )
        _validate_balance(block, pool, pool[: block.trials])
        selected_ids.update(item.id for item in pool[: block.trials])
    selected = [item for item in candidates if item.id in selected_ids]
    _validate_levels(draft, block, selected)
    return sorted(selected, key=lambda item: item.id) if block.trial_order == "random" else selected


def _generate_pools(
    draft: StudyDraft, block: StudyBlock, items: Sequence[ItemSpec], balance: Sequence[str], is_drawn: bool
) -> Iterator[tuple[str, list[ItemSpec]]]:
    """Yield the shuffled `items` of each group of `block`, or one pool if no item names a group.

    Each pool comes with a phrase that names its group in an error message.
    """
    design = draft.design
    has_groups = (
        design.groups and block.kind != "ranking" and any(GROUP_COLUMN in item.labels for item in items)
    )
    for item in items:
        for column in set(balance) - item.labels.keys():
            raise item.row.create_error(f"block {block.experiment} is balanced by {column}, which is empty")
        if has_groups and is_drawn and len(item.labels.get(GROUP_COLUMN, "").split()) != 1:
            raise item.row.create_error(
                f"block {block.experiment} draws items for each group, so each of its rows needs one group"
            )
    for group in (block.groups or design.groups) if has_groups else [None]:
        pool = sorted(
            (item for item in items if design.is_item_in_group(item.labels, group)), key=lambda item: item.id
        )
        rng = random.Random(f"{design.seed} {block.experiment}")
        yield f" in the group {group}" if group else "", shuffle_stratified(pool, balance, rng)


def _validate_levels(draft: StudyDraft, block: StudyBlock, items: Sequence[ItemSpec]) -> None:
    """Check that each factor varies over `items`, and that they have the levels that a check compares."""
    for factor in block.factors:
        levels = {item.labels[factor] for item in items}
        checks = (question.manipulation_check for question in block.questions)
        required = [
            level for check in checks if check and check.factor == factor for level in check.increasing
        ]
        for level in required or (draft.design.factors[factor] if len(levels) < 2 else ()):
            if level not in levels:
                raise InputError(
                    f"block {block.experiment} has no item whose {factor} is {level}; "
                    f"add one to {STIMULUS_LIST_FILENAME}, or remove that level from the block"
                )


def _validate_balance(block: StudyBlock, pool: Sequence[ItemSpec], selected: Sequence[ItemSpec]) -> None:
    """Check that the counts of the values of the first `balance` column differ by at most 1."""
    for column in block.balance[:1]:
        counts = Counter(dict.fromkeys((item.labels[column].lower() for item in pool), 0))
        counts.update(item.labels[column].lower() for item in selected)
        if max(counts.values()) - min(counts.values()) > 1:
            distribution = ", ".join(f"{count} {value!r}" for value, count in counts.most_common())
            raise InputError(
                f"block {block.experiment} cannot be balanced by {column}: "
                f"{STIMULUS_LIST_FILENAME} gives {distribution}"
            )
