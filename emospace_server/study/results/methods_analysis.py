"""The sentences of the methods text on statistics and exclusions."""

from collections.abc import Iterator, Sequence
from importlib.metadata import version

from emospace_server.study.design import StudyDesign
from emospace_server.study.manifest import TRACK_IDS
from emospace_server.study.results.formatting import format_count, join_with_and
from emospace_server.study.results.sample import StudySample
from emospace_server.study.results.stats import StatsResult


def describe_attention_rule(design: StudyDesign) -> str | None:
    """Return the exclusion rule as a sentence, or None if the design has no attention check."""
    if all(question.expected is None for block in design.blocks for question in block.questions):
        return None
    most_failed = design.attention.most_failed
    threshold = (
        f"more than {format_count(most_failed, 'attention check')}" if most_failed else "an attention check"
    )
    return f"By the frozen protocol's rule, anyone who failed {threshold} was excluded from all analyses."


def describe_analysis(sample: StudySample, results: StatsResult) -> Iterator[str]:
    """Describe the pacing, the tests that were run, and the exclusions."""
    experiments = [entry for entry in results["experiments"].values() if entry["n"]]
    questions = [question for entry in experiments for question in entry["questions"].values()]
    design = sample.study.design
    is_timed = {block.is_timed for block in design.blocks if block.kind in ("pairs", "singles")}
    if results["mode"] != "simulated" and False in is_timed:
        subject = "The other trials" if True in is_timed else "Trials"
        yield f"{subject} were self-paced, with at least {design.timing.least_view:g} s on each panorama."
    if any(entry["kind"] == "pairs" for entry in experiments):
        yield "The pictures of a pair were shown in turn at full size, under counterbalanced letters."
    if any("share" in entry for entry in questions):
        yield "Each person's share of choices was tested against 50% by a t-test and an exact sign test."
    if any("conditions" in entry for entry in questions):
        yield "Ratings of pairs were averaged within person and compared by paired t-tests."
    if any(
        "summary" in entry and entry.get("t_test", {}).get("difference") is not None for entry in questions
    ):
        yield "Questionnaire ratings with a neutral value were tested against it by one-sample t-tests."
    yield from _describe_outcomes(results["outcomes"])
    tests = [entry.get("t_test", {}) for entry in (*questions, *results["scales"])]
    outcomes = results["outcomes"]
    tests += (
        effect for outcome in outcomes if outcome["model"] for effect in outcome["model"]["effects"].values()
    )
    tests += (outcome["change"]["t_test"] for outcome in outcomes if outcome["change"])
    if any("family" in test for test in tests):
        yield "Holm's method corrected each test over the ratings and scores of its block."
    if any("methods" in entry for entry in questions):
        yield "Ranks were averaged within person and then across people."
    if any(len(test.get("comparisons", ())) > 1 for test in tests):
        yield "The comparisons among the levels of each effect were Holm-corrected as one family."
    subject = "Other intervals" if any(outcome["model"] for outcome in outcomes) else "Intervals"
    yield f"{subject} of means are 95% Student's t intervals over people, truncated to the scale's limits."
    if rule := describe_attention_rule(design):
        yield f"{rule.removesuffix('.')} (n = {results['quality']['attention']['inattentive']})."
    excluded_codes = {entry["participant"] for entry in results["exclusions"]}
    analyzed_codes = {code for track in TRACK_IDS for code in sample.get_analyzed_codes(track)}
    if wholly_excluded := excluded_codes - analyzed_codes:
        people = "person" if len(wholly_excluded) == 1 else "people"
        yield f"{'In all, we' if rule else 'We'} left out {len(wholly_excluded):,} further {people} wholly."
    if partly_excluded := excluded_codes & analyzed_codes:
        yield f"We left out some answers of {len(partly_excluded):,} of those counted."
    if not excluded_codes:
        yield "Nobody was excluded."
    versions = ", ".join(f"{name} {version(name)}" for name in ("EmoSpace", "SciPy"))
    yield f"Tests are two-sided ({versions}; frozen protocol {results['freeze'][:12]})."


def _describe_outcomes(outcomes: Sequence[StatsResult]) -> Iterator[str]:
    fitted = [outcome for outcome in outcomes if outcome["model"] and outcome["model"]["effects"]]
    mixed_models: dict[tuple[str, str], list[str]] = {}
    for outcome in fitted:
        model = outcome["model"]
        if random_terms := list(model["variances"])[:-1]:
            fixed_phrase, random_phrase = (
                join_with_and(term.replace(":", " × ") for term in terms)
                for terms in (model["effects"], random_terms)
            )
            mixed_models.setdefault((fixed_phrase, random_phrase), []).append(
                outcome["name"].replace("_", " ")
            )
    for (fixed_phrase, random_phrase), names in mixed_models.items():
        yield (
            f"For {join_with_and(dict.fromkeys(names))}, a linear mixed model of single answers had fixed "
            f"effects of {fixed_phrase}, and random intercepts for {random_phrase}."
        )
    if mixed_models:
        yield (
            "These models were fitted by REML and tested by type III F tests with Satterthwaite's degrees of "
            "freedom, which also give the intervals of their marginal means."
        )
    if any(outcome["proportion_of"] for outcome in fitted):
        yield "Choices and accuracy entered them as 0 or 1 (linear probability models)."
    if any(len(outcome["model"]["variances"]) == 1 and not outcome["baseline"] for outcome in fitted):
        yield "Measures with one value for each person were compared between groups by analysis of variance."
    if any(outcome["change"] and outcome["change"]["pairs"] for outcome in outcomes):
        yield "Changes from before to after were tested by paired t-tests."
    if any(outcome["baseline"] for outcome in fitted):
        yield "Groups were compared on the value after, with the value before as a covariate (ANCOVA)."
    if any(outcome["manipulation_check"] for outcome in fitted):
        yield "A manipulation check passed if each step in its order of levels was a rise with p < .05."
