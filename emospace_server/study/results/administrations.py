"""Groups the blocks that repeat one measure into administrations, such as before and after."""

from collections.abc import Sequence

from emospace_server.study.blocks import StudyBlock
from emospace_server.study.design import StudyDesign


def find_administrations(design: StudyDesign, blocks: Sequence[StudyBlock]) -> list[tuple[str, ...]]:
    """Partition `blocks`, which share a measure, and return the experiment names of each part, in order.

    Blocks that are counterbalanced with each other form one administration. So do the n-th blocks of the
    groups, if every group has the same number: each group may then have its own version of a block.
    """

    def merge_counterbalanced(names: list[str]) -> list[tuple[str, ...]]:
        sets = (next((set(part) for part in design.counterbalance if name in part), {name}) for name in names)
        return list(dict.fromkeys(tuple(name for name in names if name in part) for part in sets))

    all_names = [block.experiment for block in blocks]
    sequences = [
        merge_counterbalanced(names)
        for group in design.groups
        if (names := [block.experiment for block in blocks if block.includes_group(group)])
    ]
    if len({len(sequence) for sequence in sequences}) == 1:
        parts = [set().union(*part) for part in zip(*sequences, strict=True)]
        if sum(map(len, parts)) == len(all_names):
            return [tuple(name for name in all_names if name in part) for part in parts]
    return merge_counterbalanced(all_names)
