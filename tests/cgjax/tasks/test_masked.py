"""The masked language model, against a plain pass over one sentence a row and against transformers' BERT."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import log_softmax

from cgjax.engine.block import Lane
from cgjax.engine.group import Group
from cgjax.engine.mesh import make_mesh
from cgjax.fairness.probes import make_matched_pairs
from cgjax.fairness.settings import PREPOSITIONS
from cgjax.models.architecture import PRESETS
from cgjax.models.dropout import combine
from cgjax.models.masked import MaskedModel
from cgjax.models.packed_tokens import PackedTokens
from cgjax.models.registry import open_model
from cgjax.models.settings import Model
from cgjax.tasks.masked.task import MASK, Masked, corrupt
from cgjax.tasks.masked.workload import MaskedWorkload
from cgjax.text.tokenizer import END
from tests.support.builders import RECIPE, lane_params, padded_rows, relative_error
from tests.support.little_cogs import little_cogs

SEEDS = [42, 123]


def test_corruption_has_berts_shares_and_spares_the_end_and_the_padding():
    tokens = np.tile([*range(2, 20), END, 0], (10_000, 1))
    keys = combine(jnp.uint32(7), jnp.arange(tokens.size).reshape(tokens.shape))
    shown, chosen = jax.device_get(jax.jit(corrupt, static_argnums=2)(PackedTokens(tokens, tokens, tokens), keys, 1000))
    assert not chosen[:, -2:].any()
    assert np.array_equal(shown.tokens[~chosen], tokens[~chosen])
    assert chosen[:, :-2].mean() == pytest.approx(0.15, abs=0.004)
    before, after = tokens[chosen], shown.tokens[chosen]
    assert (after == MASK).mean() == pytest.approx(0.8, abs=0.01)
    assert (after == before).mean() == pytest.approx(0.1, abs=0.01)
    assert END < after[after != MASK].min() < after.max() < 1000


def test_the_hidden_words_do_not_depend_on_train():
    dataset = little_cogs()
    longer = replace(dataset, splits={**dataset.splits, "train": dataset.splits["train"] * 2})
    first, second = (MaskedWorkload.of(each, open_model(Model(name="bert-tiny"))) for each in (dataset, longer))
    for name in ("gen", "test", "pairs"):
        assert np.array_equal(first.hidden[first.evaluated[name]], second.hidden[second.evaluated[name]])
        assert (first.hidden[first.evaluated[name]] < first.corpus.source.lengths[first.evaluated[name]] - 1).all()


@pytest.fixture(scope="module")
def trained():
    workload = MaskedWorkload.of(little_cogs(), open_model(Model(name="bert-tiny")))
    arch = replace(workload.arch, width=32, head_width=16, hidden=48, encoder_layers=1)
    workload = replace(workload, arch=arch, batch_size=32)
    # The bucket that holds almost every call, and those above it: one program is compiled instead of three.
    buckets = workload.shapes.buckets(25 * len(SEEDS))[2:]
    workload.shapes.buckets = lambda _: buckets
    task, pool = Masked.of(workload, 0.1, jnp.float32), workload.dataset.pool
    recipe = replace(RECIPE, updates=400, batch_size=32, learning_rate=5e-3, warmup=50)
    group = Group(task, [Lane(seed, pool, recipe) for seed in SEEDS], make_mesh(jax.devices()[:1]), 25)
    list(group.train())
    return workload, task, group, group.score()


@pytest.mark.slow
def test_it_learns_where_prepositions_stand(trained):
    *_, outcomes = trained
    for outcome in outcomes:
        test = outcome.sets["test"]
        assert test.metrics["em"].mean() > test.baselines["constant_em"] + 0.1
        assert outcome.probes["surprisal_object"] < 2 < outcome.probes["surprisal_subject"]
    assert outcomes[0].probes != outcomes[1].probes


@pytest.mark.slow
def test_every_stored_score_is_declared_and_none_is_called_exact_match(trained):
    workload, *_, (outcome, _) = trained
    assert {metric.name for metric in workload.metrics} == {*outcome.sets["gen"].metrics, "loss", *outcome.probes}
    assert workload.metrics[0][:2] == ("em", "masked-word accuracy")


@pytest.mark.slow
def test_packing_changes_neither_the_masks_nor_the_loss(trained):
    _, task, group, _ = trained
    packed = jax.tree.map(lambda leaf: leaf[0, 0], task.collate(np.arange(32)[None, None]))
    apart = packed.replace(indices=np.arange(32)[:, None], padded=None)
    loss, params = jax.jit(task.loss), lane_params(group)
    found, expected = (loss(params, task.data, batch, jax.random.key(0)) for batch in (packed, apart))
    assert 0 < float(found) == pytest.approx(float(expected), rel=1e-5)


@pytest.mark.slow
def test_packed_predictions_equal_a_plain_pass(trained):
    workload, task, group, outcomes = trained
    tokenizer, gen = workload.corpus.tokenizer, workload.dataset.splits["gen"]
    pairs = make_matched_pairs(workload.dataset)
    prepositions = [ids[0] for ids in tokenizer.encode(PREPOSITIONS)]
    sentences = tokenizer.encode(example.source for example in [*pairs, *gen])
    places = [
        next(place for place, token in enumerate(ids) if token in prepositions) for ids in sentences[: len(pairs)]
    ]
    places += outcomes[1].sets["gen"].details["hidden"].tolist()
    rows, every = padded_rows(sentences), np.arange(len(sentences))
    gold = rows.tokens[every, places]
    rows.tokens[every, places] = MASK
    logits = np.asarray(jax.jit(task.model.apply)({"params": lane_params(group, 1)}, rows))
    surprisal = -log_softmax(logits[every, places], axis=-1)

    scored = outcomes[1].sets["gen"]
    assert scored.loss == pytest.approx(surprisal[every, gold][len(pairs) :], abs=1e-4)
    assert np.array_equal(scored.metrics["em"], (surprisal.argmin(-1) == gold)[len(pairs) :])
    expected = {}
    for site in ("object", "subject"):
        own = np.flatnonzero([example.category == site for example in pairs])
        expected[f"surprisal_{site}"] = surprisal[own][:, prepositions].min(-1).mean()
        expected[f"surprisal_gold_{site}"] = surprisal[own, gold[own]].mean()
    assert outcomes[1].probes == pytest.approx(expected, abs=1e-4)


@pytest.mark.reference
def test_logits_equal_those_of_berts_masked_lm():
    import torch
    from transformers import BertConfig, BertForMaskedLM

    sizes = {"hidden_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 512}
    torch.manual_seed(0)
    theirs = BertForMaskedLM(BertConfig(vocab_size=30, **sizes)).eval()
    for parameter in theirs.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    tensors = {name: tensor.numpy() for name, tensor in theirs.state_dict().items()}

    def dense(*names):
        kernel, bias = (np.concatenate([tensors[f"{name}.{part}"] for name in names]) for part in ("weight", "bias"))
        return {"kernel": kernel.T, "bias": bias}

    def norm(name):
        return {"scale": tensors[f"{name}.LayerNorm.weight"], "bias": tensors[f"{name}.LayerNorm.bias"]}

    def layer(name):
        parts = (f"{name}.attention.self.{part}" for part in ("query", "key", "value"))
        return {
            "attention": {"query_key_value": dense(*parts), "out": dense(f"{name}.attention.output.dense")},
            "attention_residual": {"norm": norm(f"{name}.attention.output")},
            "feed_forward": {"up": dense(f"{name}.intermediate.dense"), "down": dense(f"{name}.output.dense")},
            "feed_forward_residual": {"norm": norm(f"{name}.output")},
        }

    word, position, kind = (
        tensors[f"bert.embeddings.{n}_embeddings.weight"] for n in ("word", "position", "token_type")
    )
    encoder = {f"layers_{index}": layer(f"bert.encoder.layer.{index}") for index in range(2)}
    params = {
        "embedding": word,
        "encoder": encoder | {"positions": position + kind[0], "norm": norm("bert.embeddings")},
        "head": dense("cls.predictions.transform.dense"),
        "head_norm": norm("cls.predictions.transform"),
        "output_bias": tensors["cls.predictions.bias"],
    }
    rows = padded_rows([[5, 0, 7, 29, 3, 1], [9, 2, 1]])
    real = rows.segments >= 0
    with torch.no_grad():
        expected = theirs(torch.tensor(rows.tokens), attention_mask=torch.tensor(real)).logits.numpy()
    found = jax.jit(MaskedModel(PRESETS["bert-tiny"].with_vocabulary(30)).apply)({"params": params}, rows)
    assert relative_error(np.asarray(found)[real], expected[real]) < 1e-4
