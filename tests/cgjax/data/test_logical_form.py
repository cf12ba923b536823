"""COGS's and ReCOGS's logical forms, the recipe that leads from one to the other, and Semantic Exact Match."""

import random
import re
from collections import Counter
from functools import cache
from itertools import permutations

import pytest

from cganalysis.io.text import read_text
from cgjax.data import cogs
from cgjax.data.benchmark import Example
from cgjax.data.downloads import local_copy
from cgjax.data.logical_form import parse
from cgjax.data.recogs import FOLDERS, Recogs
from cgjax.data.recogs_recipe import Row, _concatenate, build, convert
from cgjax.data.sem import semantic_match
from tests.support.benchmark_files import COGS, RECOGS, SENTENCE


def official(variant, split):
    text = read_text(local_copy(f"recogs/{FOLDERS[variant]}/{split}.tsv"))
    return [tuple(line.split("\t")) for line in text.splitlines()]


@cache
def cogs_splits():
    return cogs.Cogs().splits()


def by_first_occurrence(form):
    numbers = {}
    return re.sub(r"\d+", lambda found: str(numbers.setdefault(found[0], len(numbers))), form)


@pytest.mark.parametrize(
    ("source", "before", "after"),
    [
        (SENTENCE, COGS, RECOGS),
        ("Paula", "Paula", "LAMBDA a . Paula ( a )"),
        ("shark", "LAMBDA a . shark ( a )", "LAMBDA a . shark ( a )"),
        ("run", "LAMBDA a . LAMBDA e . run . agent ( e , a )", "LAMBDA a . LAMBDA e . run ( e ) AND agent ( e , a )"),
    ],
)
def test_forms_are_printed_and_converted(source, before, after):
    assert [str(parse(before)), str(parse(after))] == [before, after]
    assert str(parse(before).to_recogs(source.split())) == after


def test_both_notations_have_the_same_roles():
    roles = [("eat", "agent", "Emma"), ("eat", "theme", "ring"), ("ring", "nmod.beside", "bed")]
    assert parse(COGS).roles() == parse(RECOGS).roles() == roles


def test_random_indices_follow_the_key_and_v1_puts_modifiers_first():
    rows = [Example(SENTENCE, COGS)] * 500
    first, again, other = (Recogs("v2").in_own_notation(rows, key) for key in (1, 1, 2))
    assert first == again != other
    assert {by_first_occurrence(row.target) for row in first} == {by_first_occurrence(RECOGS)}
    assert {index for row in first for index in parse(row.target).indices()} == {*range(55), 56, 59}
    assert parse(convert(rows[:1], "v1", 0)[0].target).body[0].predicate == ("nmod", "beside")


@pytest.mark.real_data
def test_printing_a_parsed_form_is_the_identity():
    forms = [example.target for examples in cogs_splits().values() for example in examples]
    files = [("positional", "train"), ("positional", "gen"), *((v, s) for v in FOLDERS for s in ("dev", "test"))]
    forms += [target for file in files for _, target, _ in official(*file)]
    assert [form for form in forms if str(parse(form)) != form] == []


@pytest.mark.real_data
def test_built_positional_recogs_equals_the_official_files():
    built = {split: [row[:3] for row in rows] for split, rows in build(cogs_splits(), "positional").items()}
    for split in ("dev", "test", "gen"):
        assert built[split] == official("positional", split)
    ours, theirs, single = built["train"], official("positional", "train"), len(cogs_splits()["train"])
    assert ours[:single] == theirs[:single]
    # Sentences of equal length are joined in another order, so the lengths agree and the rows need not.
    assert [len(row[0]) for row in ours[single:]] == [len(row[0]) for row in theirs[single:]]

    def opening(words):
        return " ".join(words).lower()

    sentences = {opening(row[0].split()[:-1]): Row.of(Example(*row)) for row in theirs[:single]}
    for row in theirs[single::16]:
        words = row[0].split()[:-1]
        cuts = [(i, j) for i in range(len(words)) if opening(words[:i]) in sentences for j in range(i, len(words))]
        triples = ([sentences.get(opening(part)) for part in (words[:i], words[i:j], words[j:])] for i, j in cuts)
        joined = [_concatenate(parts, "concat") for parts in triples if all(parts)]
        assert row[:2] in [(" ".join(each.words), str(each.form)) for each in joined]


@pytest.mark.real_data
@pytest.mark.parametrize("variant", ["v1", "v2"])
@pytest.mark.parametrize("split", ["dev", "test"])
def test_built_rows_equal_the_official_ones_up_to_their_indices(variant, split):
    ours, theirs = (
        [(source, by_first_occurrence(target), category) for source, target, category, *_ in rows]
        for rows in (convert(cogs_splits()[split], variant, 0), official(variant, split))
    )
    assert ours == theirs


@pytest.mark.real_data
@pytest.mark.parametrize("variant", ["v1", "v2"])
def test_train_holds_five_copies_of_each_sentence_and_one_of_each_primitive(variant):
    train = build({"train": cogs_splits()["train"][:1200]}, variant)["train"]
    copies = Counter((row.source, by_first_occurrence(row.target)) for row in train)
    assert {count for (source, _), count in copies.items() if " " not in source} == {1}
    assert {count for (source, _), count in copies.items() if source.count(" ") > 6} == {5}
    assert any(" um " in row.source for row in train) == (variant == "v2")
    assert sum(row.category == "length_ood" for row in train) == 5 * 199


def brute_force(prediction, gold):
    said, wanted = (re.split("AND|;", form.replace(" ", "")) for form in (prediction, gold))
    names, targets = (sorted(set(re.findall(r"\d+", form))) for form in (prediction, gold))
    renamings = (dict(zip(names, order, strict=True)) for order in permutations(targets))
    return (
        len(names) == len(targets)
        and len(set(said)) == len(said)
        and any(
            sorted(re.sub(r"\d+", lambda found, new=new: new[found[0]], each) for each in said) == sorted(wanted)
            for new in renamings
        )
    )


def test_sem_equals_trying_every_renaming():
    draws, verdicts = random.Random(0), Counter()

    def written(edges, names):
        return " AND ".join(f"{role} ( {names[a]} , {names[b]} )" for role, a, b in draws.sample(edges, len(edges)))

    for _ in range(400):
        size = draws.randint(2, 5)
        possible = [(role, a, b) for role in draws.choice(["r", "rs"]) for a in range(size) for b in range(size)]
        edges = draws.sample(possible, draws.randint(1, size + 1))
        other = [*edges[:-1], draws.choice(possible) if draws.random() < 0.7 else edges[-1]]
        prediction, gold = written(other, draws.sample(range(60), size)), written(edges, range(size))
        verdicts[expected := brute_force(prediction, gold)] += 1
        assert semantic_match(prediction, gold) == expected, (prediction, gold)
    assert min(verdicts.values()) > 100


def cycles(*sizes):
    starts = [sum(sizes[:place]) for place in range(len(sizes))]
    return " AND ".join(
        f"r ( {s + i} , {s + (i + 1) % n} )" for s, n in zip(starts, sizes, strict=True) for i in range(n)
    )


@pytest.mark.parametrize(
    ("prediction", "gold", "expected"),
    [
        ("run(9) ; agent(9,4) AND Emma(4)", "Emma ( 0 ) ; run ( 1 ) AND agent ( 1 , 0 )", True),
        ("c at ( 1 )", "cat ( 1 )", False),
        ("cat ( 1 )", "* cat ( 1 )", False),
        ("cat ( 1 ) AND cat ( 2 )", "cat ( 1 )", False),
        ("cat ( 1 ) AND cat ( 1 )", "cat ( 1 ) AND cat ( 2 )", False),
        ("cat ( 1 ) AND", "cat ( 1 )", False),
        ("", "cat ( 1 )", False),
        ("LAMBDA b . cat ( b )", "LAMBDA a . cat ( a )", False),
        (cycles(3, 3), cycles(6), False),
        (cycles(2, 4), cycles(4, 2), True),
    ],
)
def test_sem_on_edge_cases(prediction, gold, expected):
    assert Recogs().matches(prediction, Example("", gold)) == {"sem": expected}


@pytest.mark.real_data
@pytest.mark.parametrize("split", ["dev", "test"])
def test_sem_matches_v1_to_v2_and_rejects_corrupted_rows(split):
    for (_, v1, _), (_, v2, _) in zip(official("v1", split), official("v2", split), strict=True):
        assert semantic_match(v1, v2)
        turned = re.sub(r"(\d+) , (\d+)", r"\2 , \1", v1, count=1)
        merged = re.sub(r"\( (\d+) , \d+", r"( \1 , \1", v1, count=1)
        assert not any(semantic_match(each, v2) for each in (turned, merged, v1.rpartition(" AND ")[0], f"{v1} ; {v1}"))


@pytest.mark.real_data
def test_sem_on_the_deepest_recursion():
    deepest = sorted(cogs_splits()["gen"], key=lambda example: len(example.target))[-100:]
    for one, other in zip(convert(deepest, "v1", 1), convert(deepest, "v2", 2), strict=True):
        assert semantic_match(one.target, other.target)
        turned = re.sub(r"(.*\( )(\d+) , (\d+)", r"\1\3 , \2", one.target)
        assert not semantic_match(turned, other.target)
