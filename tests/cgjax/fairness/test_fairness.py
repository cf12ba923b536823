"""The fairness check, its command, and the probes that read a lexicon."""

import json
import random
import re
from collections import Counter
from copy import copy
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.spatial.distance import cosine

from cgjax.commands.fairness import fairness
from cgjax.config import grid
from cgjax.data import cogs, scan
from cgjax.data.benchmark import Example
from cgjax.errors import InputError
from cgjax.fairness.check import NO_CUE, NO_ENVIRONMENT, SUPPORTED, VERDICTS, Evidence, label_gen
from cgjax.fairness.interventions import intervene
from cgjax.fairness.lexicon import find_exposure_rows
from cgjax.fairness.probes import SITES, make_matched_pairs, measure_similarities
from cgjax.fairness.settings import Intervene
from cgjax.fairness.uses import find_uses
from cgjax.text.tokenizer import Tokenizer, fit_word_tokenizer
from tests.support.little_cogs import NAMES, NOUNS, VERBS, clause, little_cogs

PPS = "beside on a subject", "in on a subject", "on on a subject"
STANDARD = dict.fromkeys(PPS, NO_ENVIRONMENT) | {"unseen word": NO_CUE}
real_cogs = cache(cogs.load)


def verdicts(dataset, **settings):
    """By category, how many items have each verdict."""
    dataset = intervene(dataset, Intervene(**settings)).dataset
    found = {}
    for example, verdict in zip(dataset.splits["gen"], label_gen(dataset, dataset.pool)["fairness"], strict=True):
        found.setdefault(example.category, Counter())[str(verdict)] += 1
    return found


def unsupported(dataset, **settings):
    found = {category: counts.most_common(1)[0][0] for category, counts in verdicts(dataset, **settings).items()}
    return {category: verdict for category, verdict in found.items() if verdict != SUPPORTED}


def write(path, examples):
    path.write_text("".join("\t".join(example[:3]) + "\n" for example in examples))
    return path


@pytest.mark.parametrize("notation", ["cogs", "positional", "v2"])
@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, STANDARD),
        ({"primitive": "Paula"}, STANDARD | dict.fromkeys(["name as subject", "name as object"], NO_CUE)),
        ({"primitive": "shark", "primitive_as": "transitive"}, STANDARD | {"noun as subject": NO_CUE}),
        ({"hold_out_names": "subjects"}, STANDARD | {"name as subject": NO_ENVIRONMENT}),
        ({"hold_out_names": "objects"}, STANDARD | {"name as object": NO_ENVIRONMENT}),
        # No PP of the little grammar is nested in train.
        ({"subject_pps": "beside", "subject_pp_count": 5}, {"in on a subject": NO_ENVIRONMENT, "unseen word": NO_CUE}),
    ],
)
def test_verdicts_follow_the_evidence(notation, settings, expected):
    assert unsupported(little_cogs(notation), **settings) == expected


def test_an_entry_links_a_word_only_through_another_word_with_that_entry():
    manifest, item = [Example("Paula", "Paula"), clause("Emma", "burned")], clause("Paula", "burned")
    assert Evidence(manifest).examine(find_uses(item)[0]) == (True, False, True)
    assert Evidence([*manifest, Example("Liam", "Liam")]).judge(item) == NO_CUE
    linked = Evidence([*manifest, Example("Emma", "Emma"), Example("Paula", "LAMBDA a . Paula ( a )")])
    assert linked.judge(item) == SUPPORTED
    assert "So does 'Emma', which is also a name as subject (theme) ('Emma burned .')" in linked.explain(
        find_uses(item)[0]
    )


def test_a_verb_moves_to_a_new_frame_only_if_another_verb_has_both():
    manifest = [clause("Emma", "burned"), clause("Emma", "rolled", "Liam")]
    item = clause("Emma", "burned", "Liam")
    assert Evidence(manifest).judge(item) == NO_ENVIRONMENT
    assert Evidence([*manifest, clause("Emma", "rolled")]).judge(item) == SUPPORTED


@pytest.mark.parametrize("seed", range(10))
def test_support_is_a_chain_of_two_words_and_more_data_never_removes_it(seed):
    dataset, generator = little_cogs(), random.Random(seed)
    larger = generator.sample(dataset.splits["train"], 30)
    manifest = larger[: generator.randint(1, 20)]
    shown = {use for example in manifest for use in find_uses(example)}
    small, large = Evidence(manifest), Evidence(larger)
    for item in [*dataset.splits["gen"], *dataset.splits["dev"], *manifest]:
        expected = all(
            any((word, shared) in shown and (peer, needed) in shown for peer, shared in shown)
            for word, needed in find_uses(item)
        )
        assert (small.judge(item) == SUPPORTED) == expected
        assert large.judge(item) == SUPPORTED or not expected


def test_positions():
    source = "The cake on a um table Emma said that Liam was given by a girl Ava wanted to run ."
    nouns = "* cake ( 9 ) ; table ( 4 ) ; Emma ( 7 ) ; Liam ( 1 ) ; girl ( 30 ) ; Ava ( 2 ) ; "
    body = (
        "nmod . on ( 9 , 4 ) AND say ( 5 ) AND agent ( 5 , 7 ) AND ccomp ( 5 , 8 ) AND give ( 8 ) AND theme ( 8 , 9 ) "
        "AND recipient ( 8 , 1 ) AND agent ( 8 , 30 ) AND want ( 0 ) AND agent ( 0 , 2 ) AND xcomp ( 0 , 3 ) "
        "AND run ( 3 ) AND agent ( 3 , 2 )"
    )
    assert {word: str(context) for word, context in find_uses(Example(source, nouns + body)) if context.position} == {
        "cake": "noun as fronted object",
        "on": "PP on the fronted object",
        "table": "noun in a PP",
        "Emma": "name as subject (agent)",
        "said": 'verb in "agent _ that clause"',
        "that": "clause nested 1 deep",
        "Liam": "name as subject (recipient)",
        "given": 'verb in "theme recipient was _ by agent"',
        "girl": "noun as by-phrase",
        "Ava": "name as subject (agent)",
        "wanted": 'verb in "agent _ to verb"',
        "run": 'verb in "to _"',
    }


@pytest.mark.real_data
class TestCogs:
    STRUCTURAL = dict.fromkeys(["obj_pp_to_subj_pp", "pp_recursion", "cp_recursion"], NO_ENVIRONMENT)

    def test_the_unsupported_categories_are_the_three_structural_ones(self):
        found = verdicts(real_cogs())
        assert found["prim_to_subj_proper"] == {SUPPORTED: 1000}
        assert found["obj_pp_to_subj_pp"] == {NO_ENVIRONMENT: 1000}
        assert unsupported(real_cogs()) == self.STRUCTURAL

    def test_the_names_of_categories_play_no_part(self):
        dataset = real_cogs()
        blank = {name: [example._replace(category="") for example in rows] for name, rows in dataset.splits.items()}
        found, expected = (label_gen(each, each.pool) for each in (replace(dataset, splits=blank), dataset))
        assert np.array_equal(found["fairness"], expected["fairness"])
        assert Counter(found["subject_pp"].tolist()) == {"none": 20_000, "beside": 413, "other": 587}

    def test_verdicts_flip_as_the_paper_predicts(self):
        paula = dict.fromkeys(["prim_to_subj_proper", "prim_to_obj_proper"], NO_CUE)
        assert unsupported(real_cogs(), primitive="Paula") == self.STRUCTURAL | paula
        assert verdicts(real_cogs(), hold_out_names="subjects")["prim_to_subj_proper"] == {NO_ENVIRONMENT: 1000}
        objects = unsupported(real_cogs(), hold_out_names="objects")
        assert (objects["prim_to_obj_proper"], objects.get("prim_to_subj_proper")) == (NO_ENVIRONMENT, None)
        # Some also have a PP on a by-phrase, which train still lacks.
        by = sum(bool(re.search(r" by (a|the) \w+ (in|on|beside) ", each.source)) for each in real_cogs().splits["gen"])
        added = verdicts(real_cogs(), subject_pps="beside")["obj_pp_to_subj_pp"]
        assert added == {SUPPORTED: 864, NO_ENVIRONMENT: by}

    def test_the_exposure_examples_are_the_fifteen_of_cogs(self):
        train = real_cogs().splits["train"]
        rows = [train[row] for row in find_exposure_rows(real_cogs())]
        assert len(rows) == 15
        assert {row.source for row in rows if row.category == "primitive"} == {"Paula", "shark", "crawl"}

    def test_the_probe_has_a_hundred_pairs_a_preposition(self):
        pairs = make_matched_pairs(real_cogs())
        assert Counter(each.source.split()[SITES[each.category]] for each in pairs) == dict.fromkeys(
            ["beside", "in", "on"], 200
        )

    def test_the_command_checks_a_file_against_gen(self, tmp_path, capsys):
        path = write(tmp_path / "manifest.tsv", real_cogs().splits["train"][:50])
        fairness(str(path), category="prim_to_subj_proper")
        assert "'Paula' does not occur in the manifest." in capsys.readouterr().out


class TestCommand:
    @pytest.fixture
    def files(self, tmp_path):
        splits = little_cogs("v2").splits
        return str(write(tmp_path / "train.tsv", splits["train"])), write(tmp_path / "gen.tsv", splits["gen"])

    def test_json(self, files, capsys):
        fairness(files[0], evaluation=files[1], as_json=True)
        found = {each["category"]: each for each in json.loads(capsys.readouterr().out)}
        assert {name: each["verdict"] for name, each in found.items() if not each[SUPPORTED]} == STANDARD
        assert found["unseen word"]["items"] == [
            {
                "source": "The dog rolled a gardner .",
                "verdict": NO_CUE,
                "attested": False,
                "linked": False,
                "placed": True,
                "reasons": ["'gardner' does not occur in the manifest."],
            }
        ]

    def test_text(self, files, capsys):
        fairness(files[0], evaluation=files[1], category=PPS[0])
        lines = capsys.readouterr().out.splitlines()
        assert [line.split()[-3:] for line in lines[2:4]] == [list(VERDICTS), ["0", "0", "1"]]
        assert lines[-1] == "  missing_environment (1): The manifest has no PP on the subject."

    @pytest.mark.parametrize(
        "row",
        [
            ("jump twice", "JUMP JUMP"),
            ("jump", "I_JUMP"),
            clause("Emma", "burned", "a cake near a box"),
            ("Emma burned .", "burn . theme ( x _ 7 , Emma )"),
            ("Emma burned a cake .", "burn . theme ( x _ 1 , Emma )"),
            ("Emma burned Liam .", "Liam ( 2 ) ; Emma ( 0 ) ; burn ( 1 ) AND agent ( 1 , 0 ) AND theme ( 1 , 2 )"),
            ("Emma burned.", "burn . theme ( x _ 1 , Emma )"),
        ],
    )
    def test_a_row_outside_the_grammar_is_refused_by_its_line(self, files, tmp_path, row):
        path = write(tmp_path / "odd.tsv", [clause("Liam", "burned"), Example(*row[:2], "odd")])
        with pytest.raises(InputError, match=r"odd\.tsv, line 2: .*COGS"):
            fairness(str(path), evaluation=files[1])

    def test_other_mistakes(self, files):
        with pytest.raises(InputError, match="'unseen word'"):
            fairness(files[0], evaluation=files[1], category="unseen")
        with pytest.raises(InputError, match=r"COGS.*scan"):
            fairness("scan")


def test_other_data_has_no_verdicts_and_no_probes():
    dataset = scan.load("simple")
    assert (
        label_gen(dataset, dataset.pool),
        measure_similarities(dataset, None, None),
        make_matched_pairs(dataset),
    ) == ({}, {}, [])


@pytest.mark.parametrize("notation", ["cogs", "positional"])
def test_a_users_subclass_is_read_only_if_it_keeps_to_the_grammar(notation):
    little = little_cogs(notation)
    benchmark = copy(little.benchmark)
    benchmark.fingerprint = "mine"
    mine = replace(little, benchmark=benchmark)
    assert unsupported(mine) == STANDARD
    tokenizer, table = fit_word_tokenizer(["Emma burned ."]), np.ones((5, 2))
    rows = benchmark.in_own_notation([clause("Emma", "burned")], 0)
    least = replace(mine, splits={"train": rows, "gen": rows}, pool=np.arange(1))
    assert (measure_similarities(least, tokenizer, table), make_matched_pairs(least)) == ({}, [])

    (plain,) = benchmark.in_own_notation([clause("Emma", "burned", "the cake")], 0)
    odd = replace(mine, splits={**mine.splits, "dev": [plain._replace(source="Emma burned the big cake .")]})
    assert (label_gen(odd, odd.pool), measure_similarities(odd, None, None), make_matched_pairs(odd)) == ({}, {}, [])
    with pytest.raises(InputError, match=r"'Emma burned the big cake \.'"):
        intervene(odd, Intervene(force="exposure"))


@pytest.mark.parametrize("pieces", ["words", "letters"])
def test_similarity_is_the_mean_cosine_with_the_class(pieces):
    dataset = intervene(little_cogs(), Intervene(primitive="Paula")).dataset
    tokenizer = fit_word_tokenizer(example.source for examples in dataset.splits.values() for example in examples)
    if pieces == "letters":
        tokenizer = Tokenizer(list(map(chr, range(128))), lambda word: list(word.encode()))
    table = np.random.default_rng(0).normal(0.3, size=(len(tokenizer.pieces), 8)).astype(np.float32)

    def mean_cosine(word, others):
        vector, *vectors = (table[tokenizer.encode_word(each)].mean(0) for each in (word, *others))
        return np.mean([1 - cosine(vector, other) for other in vectors])

    names, nouns = [*NAMES, "Lina"], [*NOUNS, "hedgehog"]
    expected = {
        "similarity_paula": mean_cosine("Paula", names),
        "similarity_paula_others": mean_cosine("Paula", [*nouns, *VERBS]),
        "similarity_shark": mean_cosine("shark", nouns),
        "similarity_shark_others": mean_cosine("shark", [*names, *VERBS]),
    }
    assert measure_similarities(dataset, tokenizer, table) == pytest.approx(expected, abs=1e-6)


def test_the_sentences_of_a_pair_match_and_train_has_neither():
    dataset = little_cogs()
    pairs = make_matched_pairs(dataset)
    assert len(pairs) > 100
    assert {example.source for example in pairs}.isdisjoint(example.source for example in dataset.splits["train"])
    for on_object, on_subject in zip(pairs[::2], pairs[1::2], strict=True):
        assert (on_object.category, on_subject.category) == ("object", "subject")
        name, verb, determiner, *phrase, stop = on_object.source.split()
        assert name in NAMES
        assert on_subject.source.split() == [determiner.capitalize(), *phrase, verb, stop]
        assert all(each.source.split()[SITES[each.category]] == phrase[1] for each in (on_object, on_subject))


@pytest.mark.parametrize(("scale", "levels"), [("full", 7), ("cpu", 5)])
def test_the_grids_share_their_cells(scale, levels):
    e4, both = ({(cell.settings, cell.seeds) for cell in grid.load(name, scale).cells} for name in ("e4", "fair-e4"))
    assert len(both & e4) == len(both - e4) == levels
    # Two baselines, a changed entry, two hold-outs with their controls, added PPs, two T5s and three masked models.
    assert len(grid.load("fairness", scale).cells) == 13
