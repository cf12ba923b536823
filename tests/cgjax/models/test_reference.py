"""Parity with transformers and PyTorch, on pretrained T5 and real COGS where that is possible."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from cgjax.engine.mesh import make_mesh
from cgjax.engine.placement import Placement
from cgjax.engine.recipe import BatchOrder
from cgjax.errors import InputError
from cgjax.models.architecture import PRESETS
from cgjax.models.transformer import Transformer
from cgjax.models.weights import conversion
from cgjax.models.weights.t5 import TransformersCheckpoint
from cgjax.tasks.seq2seq.metrics import exact_match, token_accuracy
from cgjax.tasks.workload import EvalSets
from tests.support.builders import (
    flat,
    lane_params,
    make_task,
    manifest,
    relative_error,
    scan_corpus,
    scores_of,
    trained,
)
from tests.support.losses import loss_and_gradients
from tests.support.reference import SHORT, TOLERANCE, as_params, logit_error, pretrained_task, reference

pytestmark = pytest.mark.reference
T5_SMALL = "google-t5/t5-small"


def with_longest(corpus):
    longest = int(corpus.target.lengths.argmax())
    assert longest >= corpus.dataset.offsets["gen"]
    assert corpus.target.lengths[longest] == 767
    return [0, longest]


@pytest.fixture(scope="module")
def t5():
    return pretrained_task(T5_SMALL)


@pytest.fixture(scope="module")
def tuned(t5):
    """T5-small after the same ten updates in each library."""
    from tests.support.peer import Peer, padded

    group = trained(t5, [42], chunk=1, batch_size=SHORT.batch_size, learning_rate=SHORT.learning_rate)
    peer = Peer(reference(T5_SMALL), SHORT, precision="fp32")
    batches = BatchOrder(manifest(t5, 42), 42, SHORT.batch_size).batches(0, SHORT.updates)
    losses = peer.train([padded(t5.corpus, batch, peer.device) for batch in batches])
    return group, peer.model.cpu().eval(), losses


@pytest.mark.real_data
class TestPretrained:
    def test_token_ids_are_equal_on_all_of_cogs(self, t5):
        from transformers import AutoTokenizer

        tokenizer, corpus = AutoTokenizer.from_pretrained(T5_SMALL), t5.corpus
        for side, field in ((corpus.source, 0), (corpus.target, 1)):
            expected = tokenizer([example[field] for example in corpus.examples])["input_ids"]
            assert side.lengths.tolist() == [len(ids) for ids in expected]
            assert np.array_equal(side.tokens, np.concatenate(expected))
        assert corpus.writable.all()
        odd = ["Zoë  naïve ﬁn ½", "a { b } <extra_id_0> c", "日本語 x_1,y"]
        assert corpus.tokenizer.encode(odd) == tokenizer(odd)["input_ids"]

    def test_logits(self, t5):
        error = logit_error(t5.model, t5.pretrained, reference(T5_SMALL), t5.corpus, with_longest(t5.corpus))
        print(f"T5-small logits: {error:.1e}")
        assert error < TOLERANCE

    def test_loss_and_gradients_of_a_packed_batch(self, t5):
        from cgjax.text.packing import BatchShapes
        from tests.support.peer import padded

        examples = [*with_longest(t5.corpus), 1, 2]
        task = replace(
            t5, packer=BatchShapes(t5.corpus.sizes[examples], len(examples), t5.model.arch, compact=t5.packer.compact)
        )
        loss, gradients = loss_and_gradients(task, task.pretrained, examples)
        theirs = reference(T5_SMALL)
        expected = theirs(**padded(t5.corpus, examples)).loss
        expected.backward()
        named = ((name, parameter.grad) for name, parameter in theirs.named_parameters())
        worst = max(jax.tree.leaves(jax.tree.map(relative_error, gradients, as_params(t5.model.arch, named))))
        print(f"loss: {abs(loss / expected.item() - 1):.1e}; worst tensor's gradient: {worst:.1e}")
        assert float(loss) == pytest.approx(expected.item(), rel=TOLERANCE)
        assert worst < TOLERANCE

    def test_ten_updates(self, t5, tuned):
        group, theirs, losses = tuned
        found, expected = (lane_params(group), as_params(t5.model.arch, theirs.named_parameters()))
        worst = max(jax.tree.leaves(jax.tree.map(relative_error, found, expected)))
        change = relative_error(flat(found) - flat(t5.pretrained), flat(expected) - flat(t5.pretrained))
        curve = np.abs(np.divide(group.histories[0].losses, losses) - 1).max()
        print(f"ten updates: losses {curve:.1e}; worst tensor {worst:.1e}; change in weights {change:.1e}")
        assert max(curve, worst) < TOLERANCE
        # The weights hardly move in ten updates, so their change is compared too. Adam magnifies rounding in
        # small gradients: by this measure PyTorch in float32 is 4e-3 from itself in float64, and cgjax has
        # been from 4e-3 to 9e-3 from PyTorch, depending on the order of its sums.
        assert change < 2e-2

    @pytest.mark.parametrize("updates", [0, 10])
    def test_greedy_outputs_and_scores(self, t5, tuned, updates):
        from transformers import AutoTokenizer

        from tests.support.peer import padded

        corpus, tokenizer = t5.corpus, AutoTokenizer.from_pretrained(T5_SMALL)
        examples = [*corpus.dataset.offsets["test"] + corpus.dataset.subset("test", 5), with_longest(corpus)[1]]
        group, theirs = tuned[:2] if updates else (trained(t5, [42], updates=0), reference(T5_SMALL))
        task = replace(t5, sets=EvalSets({"gen": np.array(examples)}, {}))
        params = jax.tree.map(lambda leaf: leaf[None], group.params()[0])
        scores = scores_of(task.score(params, Placement(make_mesh(jax.devices()[:1]), 1), [0])[0])
        for row, example in enumerate(examples):
            batch, gold = padded(corpus, [example]), corpus.examples[example].target
            limit = int(max(2 * batch["labels"].shape[1], corpus.target.lengths[corpus.dataset.pool].max()) + 16)
            ids = theirs.generate(batch["input_ids"], max_new_tokens=limit, do_sample=False)[0]
            output = " ".join(
                tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False).split()
            )
            assert scores.predictions[row] == output
            assert (scores.em[row], scores.ta[row]) == (exact_match(output, gold), token_accuracy(output, gold))
            assert scores.loss[row] / scores.tokens[row] == pytest.approx(theirs(**batch).loss.item(), rel=TOLERANCE)

    def test_bf16_stays_near_fp32(self, t5):
        half = replace(t5, model=Transformer(t5.model.arch, jnp.bfloat16))
        loss, gradients = loss_and_gradients(half, t5.pretrained, [0, 1, 2, 3])
        expected, exact = loss_and_gradients(t5, t5.pretrained, [0, 1, 2, 3])
        print(f"bf16: loss {abs(loss / expected - 1):.1e}; gradients {relative_error(gradients, exact):.1e}")
        assert float(loss) == pytest.approx(float(expected), rel=0.01)
        assert 0 < relative_error(gradients, exact) < 0.1

    def test_flan_logits(self):
        name = "google/flan-t5-small"
        flan = pretrained_task(name)
        assert (flan.model.arch.gated, flan.model.arch.tied) == (True, False)
        error = logit_error(flan.model, flan.pretrained, reference(name), flan.corpus, with_longest(flan.corpus))
        print(f"flan-t5-small logits: {error:.1e}")
        assert error < TOLERANCE


def small_t5(**options):
    import torch
    from transformers import T5Config, T5ForConditionalGeneration

    torch.manual_seed(0)
    config = T5Config(
        vocab_size=24, d_model=16, d_kv=4, d_ff=24, num_layers=1, num_decoder_layers=2, num_heads=3, **options
    )
    config.decoder_start_token_id = 0
    return T5ForConditionalGeneration(config).eval()


@pytest.mark.parametrize("version", ["1.0", "1.1"])
def test_a_folder_of_bf16_shards(tmp_path, version):
    import torch

    theirs = small_t5(**({"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False} if version == "1.1" else {}))
    if version == "1.1":
        theirs.lm_head.weight = torch.nn.Parameter(torch.randn(24, 16))
    theirs.bfloat16().save_pretrained(tmp_path, max_shard_size="5KB")
    model = TransformersCheckpoint(str(tmp_path))
    arch, params = conversion.load(model)
    assert len(model.weight_files()) > 1
    assert arch.tied == (version == "1.0")
    assert logit_error(Transformer(arch), params, theirs.float(), scan_corpus(), [5, 9000]) < 1e-5


def test_damaged_weights_are_named(tmp_path):
    small_t5().save_pretrained(tmp_path)
    path = tmp_path / "model.safetensors"
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match=r"model\.safetensors is damaged"):
        conversion.load(TransformersCheckpoint(str(tmp_path)))


def test_transformer_4m_is_a_bert_encoder_decoder():
    from tests.support import twins

    task = make_task(scan_corpus(), PRESETS["transformer-4m"])
    rng = np.random.default_rng(0)
    shapes = jax.eval_shape(task.init_params, jax.random.key(0))
    params = jax.tree.map(lambda leaf: rng.normal(0, 0.08 if leaf.ndim == 2 else 0.7, leaf.shape).astype("f"), shapes)
    theirs = twins.load(twins.bert(task.model.arch, 0.0), task.model.arch, params).eval()
    assert logit_error(task.model, params, theirs, scan_corpus(), [5, 9000]) < 1e-4
