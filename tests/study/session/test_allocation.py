"""Tests of groups, trial orders, conditions and block orders in the plans of a researcher's own design."""

from collections import Counter
from itertools import groupby, pairwise

import pytest

from emospace_server.errors import InputError
from emospace_server.study.ordering import get_latin_row
from emospace_server.study.preparation.summary import describe_manifest, list_design_warnings
from emospace_server.study.session.plan import create_plan
from tests.study.study_helpers import create_induction_study

pytestmark = pytest.mark.study
ORDER = 'order = "latin"'
CONDITIONS = 'conditions = ["day", "dusk", "night"]'
LEVELS = ("negative", "neutral", "positive")


def create_plans(study, count=24):
    """Return the first plans, after checking that each has the answers that the analysis expects."""
    plans = [create_plan(study.manifest, "vr", slot) for slot in range(count)]
    for plan in plans:
        for block in study.design.blocks:
            steps = (step for step in plan if (step.kind, step.experiment) == ("question", block.experiment))
            assert sum(len(step.rows) or 1 for step in steps) == study.manifest.count_answers(
                block, plan[0].group
            )
    return plans


def list_shown(plan):
    """Return (item, condition) for each exposure."""
    return [tuple(step.stimuli[0].split("/")) for step in plan if step.kind == "timed" and step.stimuli]


def list_experiments(plan):
    return list(dict.fromkeys(step.experiment for step in plan if step.experiment))


@pytest.mark.parametrize("count", range(1, 10))
def test_latin_square_balances_positions_and_predecessors(count):
    rows = [get_latin_row(range(count), index) for index in range(count * (1 + count % 2))]
    assert all(sorted(column) == list(range(count)) for column in zip(*rows[:count], strict=True))
    pair_counts = Counter(pair for row in rows for pair in pairwise(row))
    assert len(pair_counts) == count * (count - 1) and len(set(pair_counts.values())) <= 1


@pytest.mark.parametrize("groups", [("a", "b"), ("a", "b", "c")])
def test_groups_are_balanced_at_every_sample_size_and_not_in_a_fixed_cycle(induction_study, groups):
    design = induction_study.design.model_copy(update={"groups": groups})
    allocation = [design.get_group(slot) for slot in range(60)]
    for size in range(1, 61):
        counts = [allocation[:size].count(group) for group in groups]
        assert max(counts) - min(counts) <= 1
    assert len(set(allocation[:: len(groups)])) == len(groups)
    assert allocation != [design.model_copy(update={"seed": 1}).get_group(slot) for slot in range(60)]


def test_template_puts_each_item_at_each_position_once_in_each_group(induction_study):
    counts = Counter(
        (plan[0].group, position, item)
        for plan in create_plans(induction_study)
        for position, (item, _) in enumerate(list_shown(plan))
    )
    assert len(counts) == 2 * 12 * 12 and set(counts.values()) == {1}
    assert not list(list_design_warnings(induction_study.manifest))
    assert list(describe_manifest(induction_study.manifest))[1:3] == [
        "  valence: 4 negative, 4 neutral, 4 positive",
        "Group attend: 55 answers, and 8.4 minutes of timed phases",
    ]


def test_fixed_order_follows_the_stimulus_list(tmp_path):
    stimuli = "item,set,valence\nz,places,neutral\na,places,Positive\nm,places,negative\n"
    study = create_induction_study(tmp_path, changes={ORDER: 'order = "fixed"'}, stimuli=stimuli)
    assert {tuple(item for item, _ in list_shown(plan)) for plan in create_plans(study, 4)} == {
        ("z", "a", "m")
    }


def test_blocked_trials_keep_a_level_together_and_counterbalance_the_levels(tmp_path):
    study = create_induction_study(tmp_path, changes={ORDER: f'{ORDER}\nblocked_by = "valence"'})
    orders = Counter(
        (plan[0].group, *(level for level, _ in groupby(item.split("-")[1] for item, _ in list_shown(plan))))
        for plan in create_plans(study, 12)
    )
    assert len(orders) == 12 and {len(order) for order in orders} == {4}


def test_every_condition_of_every_item_is_shown_by_default(tmp_path):
    study = create_induction_study(tmp_path, short=True, changes={ORDER: CONDITIONS})
    shown = list_shown(create_plan(study.manifest, "vr", 0))
    assert len(shown) == len(set(shown)) == 9
    assert study.manifest.count_answers(study.design.get_block("viewing"), "attend") == 27


def test_rotated_conditions_are_crossed_with_items_levels_and_positions(tmp_path):
    changes = {ORDER: f'{ORDER}\nconditions = ["day", "night"]\nassign = "rotate"'}
    study = create_induction_study(tmp_path, changes=changes)
    plans = create_plans(study, 48)
    for plan in plans:
        assert Counter((item.split("-")[1], condition) for item, condition in list_shown(plan)) == {
            (level, condition): 2 for level in LEVELS for condition in ("day", "night")
        }
    cells = Counter((plan[0].group, *cell) for plan in plans for cell in enumerate(list_shown(plan)))
    assert len(cells) == 2 * 12 * 12 * 2
    assert list(list_design_warnings(study.manifest)) == [
        "The design balances at a multiple of 48 participants, not at 24."
    ]


def test_group_determines_condition_and_blocks(tmp_path):
    changes = {
        ORDER: 'conditions = ["attend", "reappraise"]\nassign = "group"',
        'kind = "rest"': 'kind = "rest"\ngroups = ["attend"]',
    }
    for plan in create_plans(create_induction_study(tmp_path, short=True, changes=changes), 4):
        assert {condition for _, condition in list_shown(plan)} == {plan[0].group}
        assert ("baseline" in list_experiments(plan)) == (plan[0].group == "attend")


def test_group_column_selects_items(tmp_path):
    stimuli = (
        "item,set,valence,group\na,places,negative,Attend\nb,places,negative,reappraise\n"
        'c,places,neutral,\nd,places,positive,"attend, reappraise"\n'
    )
    study = create_induction_study(tmp_path / "all", stimuli=stimuli)
    shown = {plan[0].group: sorted(item for item, _ in list_shown(plan)) for plan in create_plans(study, 2)}
    assert shown == {"attend": ["a", "c", "d"], "reappraise": ["b", "c", "d"]}
    with pytest.raises(InputError, match="line 4: block viewing draws items for each group"):
        create_induction_study(tmp_path / "drawn", short=True, stimuli=stimuli)


def test_trials_are_drawn_for_each_group_evenly_over_the_factor(tmp_path):
    rows = [
        f"{group}-{level}-{index},places,{level},{group}\n"
        for group in ("attend", "reappraise")
        for level in LEVELS
        for index in range(2)
    ]
    study = create_induction_study(tmp_path, short=True, stimuli="".join(["item,set,valence,group\n", *rows]))
    for plan in create_plans(study, 2):
        assert sorted(item[:-2] for item, _ in list_shown(plan)) == [
            f"{plan[0].group}-{level}" for level in LEVELS
        ]


def test_counterbalanced_blocks_swap_within_each_group(tmp_path):
    changes = {"seed = 2026": 'seed = 2026\ncounterbalance = [["after", "presence"]]'}
    plans = create_plans(create_induction_study(tmp_path, short=True, changes=changes), 4)
    assert {tuple(list_experiments(plan)[:4]) for plan in plans} == {
        ("intake", "before", "baseline", "viewing")
    }
    assert len({(plan[0].group, *list_experiments(plan)[4:]) for plan in plans}) == 4


def test_jitter_and_item_order_are_seeded_by_slot(tmp_path):
    changes = {
        "fixation = 2": "fixation = [1, 3]",
        'scales = ["presence"]': 'scales = ["presence"]\norder = "random"',
    }
    study = create_induction_study(tmp_path, changes=changes)
    first, second = create_plans(study, 2)
    assert first == create_plan(study.manifest, "vr", 0)
    durations = [step.phases[0].duration_ms for step in first + second if len(step.phases) == 2]
    assert len(set(durations)) > 20 and 1000 <= min(durations) < max(durations) <= 3000
    assert first[-1].rows != second[-1].rows and sorted(first[-1].rows) == sorted(second[-1].rows)
