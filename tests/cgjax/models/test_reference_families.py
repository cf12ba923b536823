"""Parity of the causal language models and LoRA with transformers and peft, and of the recurrent ones with torch.nn.

The pretrained models are cut to their first layers, since compiling takes most of the time. To compare them whole,
set CGJAX_TEST_LAYERS=99.
"""

import copy
import json
import os
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

from cgjax.commands.export import export
from cgjax.data import cogs
from cgjax.engine.mesh import make_mesh
from cgjax.engine.placement import Placement
from cgjax.inference import saved_model
from cgjax.models.registry import open_model
from cgjax.models.settings import Model
from cgjax.models.weights import links
from cgjax.tasks.registry import make_workload
from cgjax.tasks.seq2seq.task import Seq2Seq
from cgjax.tasks.workload import EvalSets, LossOptions
from tests.support.builders import relative_error, scan_corpus, scores_of, teacher_forced, trained
from tests.support.language_models import save_language_model
from tests.support.losses import loss_and_gradients
from tests.support.saved_models import run
from tests.support.t5x import save_t5x, t5x_target

pytestmark = pytest.mark.reference
LAYERS = int(os.environ.get("CGJAX_TEST_LAYERS", 2))
EXAMPLES = [0, 1, 2, 3]


def task_of(dataset, *, prefix="", forced_share=1.0, **model):
    workload = make_workload(dataset, open_model(Model(**model)), prefix)
    workload = replace(workload, batch_size=4, loss_options=LossOptions(forced_fraction=forced_share))
    return workload, Seq2Seq.of(workload, 0.0, jnp.float32, False, 10**10)


def worst_gradient_error(found, theirs):
    found = {name.replace("embed_out", "lm_head"): gradient for name, gradient in found.items()}
    return max(relative_error(found[name], parameter.grad.numpy()) for name, parameter in theirs.named_parameters())


def logit_error(task, params, theirs):
    """For a causal model, theirs are those that predict the target."""
    from tests.support.peer import padded, prompted

    source, inputs, _ = teacher_forced(task.corpus, EXAMPLES)
    found = np.asarray(jax.jit(task.model.apply)(task.data.variables(params), source, inputs))[inputs.segments >= 0]
    causal = hasattr(task.corpus.tokenizer, "loaded")
    batch = (prompted if causal else padded)(task.corpus, EXAMPLES)
    logits, labelled = theirs(**batch).logits.detach().numpy(), batch["labels"].numpy() >= 0
    return relative_error(found, logits[np.roll(labelled, -causal, 1)])


@pytest.fixture(scope="module", params=["distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M", "EleutherAI/pythia-14m"])
def pretrained(request, tmp_path_factory):
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

    name, folder = request.param, tmp_path_factory.mktemp("pretrained")
    layers = AutoConfig.from_pretrained(name).num_hidden_layers
    theirs = AutoModelForCausalLM.from_pretrained(name, num_hidden_layers=min(layers, LAYERS), dtype=torch.float32)
    tokenizer = AutoTokenizer.from_pretrained(name)
    if layers > LAYERS:
        theirs.save_pretrained(name := str(folder))
        tokenizer.save_pretrained(name)
    return *task_of(cogs.load("all"), name=name, prefix="Parse: "), theirs.eval(), tokenizer


@pytest.mark.real_data
class TestPretrained:
    def test_token_ids_are_equal_on_all_of_cogs(self, pretrained):
        _, task, _, tokenizer = pretrained
        corpus, odd = task.corpus, ["Zoë naïve ½", "a { b } 日本語 x_12,y"]
        prompts = tokenizer([f"Parse: {example.source}\n" for example in corpus.examples])["input_ids"]
        targets = tokenizer([example.target + tokenizer.eos_token for example in corpus.examples])["input_ids"]
        for side, expected in ((corpus.source, prompts), (corpus.target, targets)):
            assert side.lengths.tolist() == list(map(len, expected))
            assert np.array_equal(side.tokens, np.concatenate(expected))
        assert [corpus.tokenizer.decode(np.array(ids)) for ids in corpus.tokenizer.encode(odd)] == odd

    def test_logits_and_the_loss_and_gradients_of_a_packed_batch(self, pretrained):
        """The gradient's reference is in float64, from which PyTorch's own fp32 is 1e-3 away on all of distilgpt2."""
        from torch.nn.functional import cross_entropy

        from tests.support.peer import prompted

        workload, task, theirs, _ = pretrained
        loss, gradients = loss_and_gradients(task, task.pretrained, EXAMPLES)
        batch, exact = prompted(task.corpus, EXAMPLES), copy.deepcopy(theirs).double()
        expected, labels = theirs(**batch), batch.pop("labels")
        exact_logits = exact(**batch).logits
        cross_entropy(exact_logits[:, :-1].flatten(0, 1), labels[:, 1:].flatten()).backward()
        # On all of Pythia, rounding alone moves PyTorch's own fp32 logits by 1e-4.
        predicts_a_label = labels.roll(-1, 1) >= 0
        rounding = relative_error(
            *(each[predicts_a_label].detach().numpy() for each in (expected.logits, exact_logits))
        )
        ours = workload.family.transformers_format(workload.arch, flatten_dict(gradients, sep="/"))
        errors = logit_error(task, task.pretrained, theirs), abs(loss / expected.loss.item() - 1)
        worst = worst_gradient_error(links.to_tensors(ours.links, ours.params), exact)
        print(f"logits {errors[0]:.1e}; loss {errors[1]:.1e}; worst tensor's gradient {worst:.1e}")
        assert (max(errors) < 1e-4 + 2 * rounding, worst < 1e-3) == (True, True)

    def test_greedy_outputs(self, pretrained):
        import torch

        _, task, theirs, tokenizer = pretrained
        task = replace(task, sets=EvalSets({"gen": task.corpus.dataset.offsets["gen"] + np.array([0, 3, 9])}, {}))
        params = jax.tree.map(lambda leaf: leaf[None], task.pretrained)
        scores = scores_of(task.score(params, Placement(make_mesh(jax.devices()[:1]), 1), [0])[0])
        longest = task.corpus.target.lengths[task.corpus.dataset.pool].max()
        for example, found in zip(task.sets.scored["gen"], scores.predictions, strict=True):
            prompt = torch.tensor(task.corpus.source.row(example))[None]
            limit = max(2 * task.corpus.sizes[example, 1], longest) + 16
            ids = theirs.generate(prompt.long(), max_new_tokens=int(limit), do_sample=False)[0, prompt.shape[1] :]
            assert found == " ".join(tokenizer.decode(ids, skip_special_tokens=True).split())


def exported(workload, params, folder):
    (folder / "kept").mkdir()
    saved_model.write(folder / "kept", workload, params)
    run(export, folder / "kept", "--out", folder / "exported")
    return folder / "exported"


@pytest.mark.parametrize("style", ["gpt2", "gpt_neox", "llama", "qwen2", "t5"])
def test_an_adapter_adds_nothing_at_first_and_once_trained_gives_the_same_logits_in_peft(tmp_path, style):
    from peft import PeftModel
    from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

    dataset = scan_corpus().dataset
    rows = [
        row._replace(source="a b c"[: 1 + 2 * (at % 3)], target="c a") for at, row in enumerate(dataset.splits["gen"])
    ]
    dataset = replace(dataset, splits={"train": rows[:60], "gen": rows[:4]}, pool=np.arange(60))
    if style == "t5":
        base = save_t5x(tmp_path / "base", t5x_target(True))
    else:
        base = save_language_model(tmp_path / "base", style, ["a b c"])
    workload, whole = task_of(dataset, name=str(base))
    base = exported(workload, whole.pretrained, tmp_path)
    theirs = (AutoModelForSeq2SeqLM if style == "t5" else AutoModelForCausalLM).from_pretrained(base).eval()
    workload, task = task_of(dataset, name=str(base), lora_rank=3)
    assert logit_error(task, jax.jit(task.init_params)(jax.random.key(0)), theirs) < 1e-5
    params = trained(task, [1], n_unique=3, batch_size=4, learning_rate=0.03).params()[0]
    assert logit_error(task, params, theirs) > 0.01
    (tmp_path / "lora").mkdir()
    adapted = PeftModel.from_pretrained(theirs, adapter := exported(workload, params, tmp_path / "lora"))
    assert logit_error(task, params, adapted) < 1e-5
    assert json.loads((adapter / "adapter_config.json").read_text())["base_model_name_or_path"] == str(base)
    assert AutoTokenizer.from_pretrained(adapter).eos_token_id == task.corpus.tokenizer.end
    theirs_count = sum(parameter.numel() for name, parameter in adapted.named_parameters() if "lora_" in name)
    assert theirs_count == workload.trained_parameters


@pytest.mark.parametrize(("cell", "attention", "forced_share"), [("lstm", False, 0.0), ("gru", True, 1.0)])
def test_a_recurrent_model_agrees_with_torch(cell, attention, forced_share):
    import torch

    from tests.support.peer import padded
    from tests.support.recurrent_twin import Recurrent, by_their_names

    workload, task = task_of(scan_corpus().dataset, name=cell, width=24, attention=attention, forced_share=forced_share)
    params = jax.tree.map(lambda leaf: 3 * leaf, jax.jit(task.init_params)(jax.random.key(0)))
    theirs = Recurrent(workload.arch)
    theirs.load_state_dict({name: torch.tensor(value) for name, value in by_their_names(params).items()})
    assert logit_error(task, params, theirs) < 1e-5
    source, inputs, _ = teacher_forced(task.corpus, EXAMPLES)
    states = jax.jit(task.model.hidden_states)({"params": params}, source, inputs)
    assert len(states.source) == len(states.target) == 3
    np.testing.assert_array_equal(states.source[0], np.asarray(params["source_embedding"])[source.tokens])
    if not attention:
        logits = theirs(**padded(task.corpus, EXAMPLES)).logits.detach().numpy()
        from_states = states.target[-1] @ params["output"]["kernel"] + params["output"]["bias"]
        assert relative_error(from_states[inputs.segments >= 0], logits[inputs.segments >= 0]) < 1e-5
    theirs.forced_share, examples = forced_share, [0, 4000, 8000, 12000]
    loss, gradients = loss_and_gradients(task, params, examples)
    expected = theirs(**padded(task.corpus, examples)).loss
    expected.backward()
    assert float(loss) == pytest.approx(expected.item(), rel=1e-5)
    assert worst_gradient_error(by_their_names(gradients), theirs) < 1e-3
