"""Each intervention changes what it claims to, and nothing else."""

import re
from collections import Counter
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from pydantic import ValidationError

from cgjax.data import cogs, scan
from cgjax.data.benchmark import Example
from cgjax.data.dataset import Dataset
from cgjax.data.logical_form import parse
from cgjax.data.recogs import Recogs
from cgjax.data.sem import semantic_match
from cgjax.errors import InputError
from cgjax.fairness.interventions import intervene
from cgjax.fairness.sentence import Sentence, is_primitive
from cgjax.fairness.settings import Intervene
from cgjax.selection.manifest import choose
from cgjax.selection.settings import Select
from tests.support.data_files import read_examples
from tests.support.little_cogs import clause, little_cogs

NAME_AS_SUBJECT = re.compile(r"(^| that )(?!A |The )[A-Z]\w+ ")
NAME_ELSEWHERE = re.compile(r"(?<! that) (?!TV)[A-Z]")
SUBJECT_PP = re.compile(r"(?:^|that )(?:[Aa]|[Tt]he) \w+((?: (?:in|on|beside) (?:a|the) \w+)+) ")
DATA = ["little cogs", "little positional", "little v1", "little v2", pytest.param("cogs", marks=pytest.mark.real_data)]


@cache
def load(name):
    if name.startswith("little"):
        return little_cogs(name.split()[1])
    return cogs.load() if name == "cogs" else Dataset.of(Recogs(name))


def changed(dataset, **settings):
    """Also checks what no intervention may change: the evaluation sets, and the pool being distinct rows of train."""
    after = intervene(dataset, Intervene(**settings)).dataset
    assert all(after.splits[name] is examples for name, examples in dataset.splits.items() if name != "train")
    assert np.array_equal(np.sort(after.pool), np.intersect1d(after.pool, range(len(after.splits["train"]))))
    assert np.isin(after.required, after.pool).all()
    return after


def sources(dataset, rows):
    return [dataset.splits["train"][row].source for row in rows]


def without_subject_pps(example):
    """A COGS row less the PPs of its first modified subject, by editing its text; the subject's place; the PPs."""
    found = SUBJECT_PP.search(example.source)
    head, words = len(example.source[: found.start(1)].split()) - 1, found[1].split()
    kept = [
        part
        for part in re.findall(r".+?\)(?: ; )?", example.target.replace(" AND ", ""))
        if not any(head < int(index) <= head + len(words) for index in re.findall(r"\d+", part))
    ]
    target = "".join(part if part.endswith("; ") else f"{part} AND " for part in kept).removesuffix(" AND ")
    target = re.sub(r"\d+", lambda index: str(int(index[0]) - len(words) * (int(index[0]) > head)), target)
    source = example.source[: found.start(1)] + example.source[found.end(1) :]
    return Example(source, target), head, [words[start : start + 3] for start in range(0, len(words), 3)]


def test_no_setting_gives_the_same_object():
    dataset = scan.load("simple")
    assert intervene(dataset, Intervene(subject_pps="", force="none")) == (dataset, dataset.n_unique)


@pytest.mark.parametrize("name", DATA)
def test_a_changed_entry_is_one_row(name):
    before = load(name)
    after = changed(before, primitive="Paula")
    ((old, new),) = [
        pair for pair in zip(before.splits["train"], after.splits["train"], strict=True) if pair[0] != pair[1]
    ]
    # The second is example (3) of the paper.
    forms = "Paula . theme ( e , a )", "Paula ( e ) AND theme ( e , a )"
    assert new == old._replace(target=f"LAMBDA a . LAMBDA e . {forms[before.name == 'recogs']}")
    assert np.array_equal(before.pool, after.pool)


@pytest.mark.real_data
@pytest.mark.parametrize("name", ["cogs", "positional"])
def test_an_entry_of_its_own_kind_is_the_official_row(name):
    dataset = load(name)
    kinds = {"Paula": "name", "shark": "noun", "burn": "unaccusative", "crawl": "unergative", "admire": "transitive"}
    for word, kind in kinds.items():
        assert changed(dataset, primitive=word, primitive_as=kind).splits["train"] == dataset.splits["train"]


@pytest.mark.parametrize("name", DATA)
@pytest.mark.parametrize(("place", "pattern"), [("subjects", NAME_AS_SUBJECT), ("objects", NAME_ELSEWHERE)])
def test_a_hold_out_drops_exactly_the_rows_with_such_a_name(name, place, pattern):
    before = load(name)
    after = changed(before, hold_out_names=place)
    assert after.splits["train"] is before.splits["train"]
    assert sources(after, after.pool) == [text for text in sources(before, before.pool) if not pattern.search(text)]
    assert 0.4 < len(after.pool) / len(before.pool) < 0.98


@pytest.mark.parametrize("name", ["little cogs", "little v2"])
def test_the_random_control_is_as_large_varies_with_the_seed_and_keeps_the_lexicon(name):
    before = load(name)
    held = changed(before, hold_out_names="subjects")
    control, whole = intervene(before, Intervene(hold_out_names="subjects", at_random=True))
    manifests = [choose(control, Select(n_unique=whole), seed).rows for seed in range(8)]
    assert len({rows.tobytes() for rows in manifests}) == 8
    for rows in manifests:
        assert len(rows) == len(held.pool)
        texts = sources(control, rows)
        assert {"Paula", "Emma", "shark", "A hedgehog rolled the ball in the box ."} <= set(texts)
        assert any(map(NAME_AS_SUBJECT.search, texts))


@pytest.mark.parametrize("name", DATA)
@pytest.mark.parametrize("prepositions", ["beside", "on, in"])
def test_added_sentences_are_new_and_have_the_right_forms(name, prepositions):
    before = load(name)
    after, size = changed(before, subject_pps=prepositions, subject_pp_count=250), len(before.splits["train"])
    added = after.splits["train"][size:]
    assert after.splits["train"][:size] == before.splits["train"]
    assert np.array_equal(after.pool, range(size + len(added)))
    copies = Counter(example.source for example in added)
    assert (len(copies), set(copies.values())) == (250, {2 if name[-2:] in ("v1", "v2") else 1})
    assert len({example[:2] for example in added}) == len(added)
    known = [example for examples in before.splits.values() for example in examples]
    assert copies.keys().isdisjoint(example.source for example in known)
    assert {word for example in added for word in example.source.split()} <= set(
        " ".join(e.source for e in known).split()
    )
    assert {SUBJECT_PP.search(source)[1].split()[0] for source in copies} == set(prepositions.split(", "))
    if name == "cogs":
        plain = {example[:2] for example in before.splits["train"] if example.category == "in_distribution"}
        for example in added:
            host, head, ((preposition, determiner, noun),) = without_subject_pps(example)
            assert host[:2] in plain
            star, subject = "* " * (determiner == "the"), host.source.split()[head].lower()
            assert set(re.split(" ; | AND ", example.target)) >= {
                f"{star}{noun.lower()} ( x _ {head + 3} )",
                f"{subject} . nmod . {preposition} ( x _ {head} , x _ {head + 3} )",
            }
        return
    for example in added:
        words = (example.source[0].lower() + example.source[1:]).split()
        (expected,) = before.benchmark.in_own_notation(
            [clause(" ".join(words[:5]), words[5], " ".join(words[6:-1]))], 9
        )
        assert semantic_match(example.target, expected.target)
        assert example.target == expected.target or name[-2:] in ("v1", "v2")


@pytest.mark.real_data
def test_the_parts_of_a_gen_sentence_give_its_gold():
    gen, positional = load("cogs").splits["gen"], load("positional")
    rows = [row for row, example in enumerate(gen) if example.category == "obj_pp_to_subj_pp"]
    rebuilt = []
    for row in rows:
        host, head, phrases = without_subject_pps(gen[row])
        sentence = Sentence.of(host)
        for index, phrase in enumerate(phrases):
            sentence = sentence.with_pp(head + 3 * index, phrase)
        rebuilt.append(sentence.to_example(""))
    assert len(rebuilt) == 1000
    assert [example[:2] for example in rebuilt] == [gen[row][:2] for row in rows]
    expected = [positional.splits["gen"][row][:2] for row in rows]
    assert [example[:2] for example in positional.benchmark.in_own_notation(rebuilt, 0)] == expected


@pytest.mark.real_data
def test_every_sentence_of_cogs_is_read_and_written_unchanged():
    for examples in load("cogs").splits.values():
        sentences = [example for example in examples if not is_primitive(example)]
        assert [Sentence.of(example).to_example("")[:2] for example in sentences] == [each[:2] for each in sentences]


@pytest.mark.real_data
def test_recogs_rows_are_attached_to_the_same_words_whatever_their_indices(real_data):
    """Positional indices are the words' places, even in fronted, padded and joined rows."""
    for example in load("positional").splits["train"]:
        if not is_primitive(example):
            places = [place for place, word in enumerate(example.source.split()) if word != "um"]
            found = [(places[head], places[argument]) for _, head, argument in Sentence.of(example).relations]
            assert found == [each.arguments for each in parse(example.target).body if len(each.arguments) == 2]
    for variant in ("v1", "v2"):
        official = read_examples(next((real_data / f"recogs/recogs_{variant}").glob("test.tsv*")))
        found = [Sentence.of(example).to_example("")[:2] for example in official]
        assert found == [example[:2] for example in load("cogs").splits["test"]]


@pytest.mark.parametrize("name", ["little cogs", "little v2"])
def test_forced_rows_join_the_pool_and_every_manifest(name):
    before = load(name)
    # Rows that are forced from the front of train would shift every other row of a sorted pool.
    before = replace(before, splits={**before.splits, "train": before.splits["train"][::-1]}, pool=np.arange(10, 110))
    exposure = {"Lina burned the box .", "A hedgehog rolled the ball in the box .", "Paula", "shark"}
    for force, expected in ("exposure", exposure), ("lexicon", exposure | {"Emma", "cake", "burn"}):
        after = changed(before, force=force)
        assert set(sources(after, after.required)) == expected
        assert np.array_equal(np.sort(after.pool), np.union1d(before.pool, after.required))
        rows, unforced = (choose(each, Select(n_unique=20), 42).rows for each in (after, before))
        assert np.isin(rows, np.union1d(unforced, after.required)).all()
        assert len(rows) == 20
        assert expected <= set(sources(after, rows))


def test_interventions_compose_without_undoing_each_other():
    settings = {"force": "lexicon", "primitive": "Paula", "subject_pps": "on", "subject_pp_count": 20}
    after = changed(little_cogs(), hold_out_names="subjects", **settings)
    texts = sources(after, after.pool)
    assert not any(map(NAME_AS_SUBJECT.search, texts))
    assert sum(bool(SUBJECT_PP.search(text)) for text in texts) == 20
    assert "Paula . theme" in " ".join(after.splits["train"][row].target for row in after.required)
    assert sum("hedgehog" in text for text in texts) == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"primitive": "paula"}, "'paula'.*'Paula'"),
        ({"primitive": "Lina burned the box ."}, "intervene.primitive = 'Lina burned"),
        ({"subject_pps": "on", "subject_pp_count": 10**9}, r"subject_pp_count.*at most \d+"),
        ({"subject_pps": "besides"}, "'besides'.*'beside'"),
        ({"at_random": True}, "at_random.*intervene.hold_out_names"),
        ({"primitive_as": "noun"}, "primitive_as.*intervene.primitive"),
        ({"subject_pp_count": 5}, "subject_pp_count.*intervene.subject_pps"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises((InputError, ValidationError), match=message):
        intervene(little_cogs(), Intervene(**settings))


def test_other_data_is_refused():
    with pytest.raises(InputError, match=r"intervene\.force.*COGS.*scan"):
        intervene(scan.load("simple"), Intervene(force="exposure"))


def test_a_list_of_prepositions_has_one_spelling():
    assert Intervene(subject_pps="on, beside on") == Intervene(subject_pps="beside+on")
