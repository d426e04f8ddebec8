"""Consistency of words.toml."""

from emospace_server.atmosphere import PARAMETER_NAMES, PARAMETER_RANGES, Atmosphere
from emospace_server.pipelines.atmosphere.words.classifier import load_word_examples
from emospace_server.pipelines.atmosphere.words.lexicon import expand_phrase, load_lexicon, select_degree
from emospace_server.pipelines.atmosphere.words.terms import split_terms
from emospace_server.pipelines.scene_library import SCENES

LEXICON = load_lexicon()


def test_alternatives_expand_in_order():
    assert expand_phrase("{ice|} {rain|storm}") == ["ice rain", "ice storm", "rain", "storm"]


def test_every_phrase_selects_its_concept():
    mismatches = [
        (wording, name)
        for name, concept in LEXICON.concepts.items()
        for phrase in concept.phrases + concept.weak + concept.strong + concept.scene_phrases
        for wording in expand_phrase(phrase)
        if [term.entry.concept for term in split_terms(wording)] != [name]
    ]
    assert mismatches == []


def test_values_and_limits_are_within_parameter_ranges():
    for degree in (-1, 0, 1):
        for concept in LEXICON.concepts.values():
            Atmosphere(**select_degree(concept.values | concept.defaults, degree))
        for limits in (*LEXICON.concepts.values(), *LEXICON.requirements):
            Atmosphere(**select_degree(limits.min, degree))
            for name, value in select_degree(limits.max, degree).items():
                minimum, maximum = PARAMETER_RANGES.get(name, (0, 1))
                assert name in PARAMETER_NAMES and minimum <= value <= maximum


def test_references_exist():
    concepts = LEXICON.concepts
    assert {concept.opposite for concept in concepts.values()} <= {None, *concepts}
    assert {name for _, name in LEXICON.clock.concept_start_hours} <= set(concepts)
    assert {cue.concept for cue in LEXICON.cues} | load_word_examples().concepts.keys() <= set(concepts)
    assert {tint for concept in concepts.values() for tint in concept.tints} <= set(PARAMETER_NAMES)
    assert {requirement.parameter for requirement in LEXICON.requirements} <= set(PARAMETER_NAMES)
    assert {scene for group in LEXICON.objects for scene in group.scenes} == set(SCENES)
