"""Models from files, kept runs, and what is done with them."""

import json
import shutil
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tensorstore as ts
import tokenizers
from flax.serialization import msgpack_serialize
from flax.traverse_util import flatten_dict, unflatten_dict
from pydantic import ValidationError
from typer.testing import CliRunner

from cganalysis.commands.shared.app import new_app
from cganalysis.store import layout
from cgjax.commands.export import export
from cgjax.commands.predict import predict
from cgjax.data.benchmark import Benchmark, Example
from cgjax.data.dataset import Dataset
from cgjax.errors import InputError
from cgjax.inference import saved_model
from cgjax.models import greedy
from cgjax.models.settings import Model
from cgjax.models.source import ModelSource
from cgjax.models.transformer import Rows
from cgjax.tasks.seq2seq.workload import Seq2SeqWorkload
from cgjax.tasks.workload import Sets
from cgjax.text.corpus import Corpus
from cgjax.text.tokenizer import END, START, UNKNOWN

RUN = "0123456789abcdef-42"
EXAMPLES = [Example("a b", "{ b a }"), Example("c a b b", "{ c }"), Example("b", "a")]
SOURCES = [example.source for example in EXAMPLES]
PIECES = ["<pad>", "</s>", "<unk>", "▁", *(mark + letter for mark in ("", "▁") for letter in "abcde[]")]
WIDTH, HEADS, INNER, HIDDEN = 8, 3, 12, 10
MICRO = """
from cgjax.models.architecture import Architecture
ARCHITECTURE = Architecture(
    width=8, heads=2, head_width=4, hidden=8, encoder_layers=1, decoder_layers=1, max_length=12, tied=False
)
"""
ALWAYS_B = """
from cgjax.models.transformer import Transformer
class Stubborn(Transformer):
    def logits(self, x):
        return super().logits(x).at[..., 3].set(1e9)
"""


class Braces(Benchmark):
    escapes = {"{": "[", "}": "]"}  # noqa: RUF012


def run(command, *arguments):
    app = new_app()
    app.command()(command)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def save_tokenizer(folder):
    tokenizer = tokenizers.Tokenizer(tokenizers.models.Unigram([(piece, -1.0) for piece in PIECES], unk_id=2))
    tokenizer.add_special_tokens(PIECES[:3])
    tokenizer.pre_tokenizer, tokenizer.decoder = tokenizers.pre_tokenizers.Metaspace(), tokenizers.decoders.Metaspace()
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", END)])
    tokenizer.save(str(folder / "tokenizer.json"))


def t5x_target(gated):
    """Random parameters with T5X's names and shapes: one encoder layer and two decoder layers."""
    shapes = {"token_embedder.embedding": (len(PIECES), WIDTH)}
    shapes |= {"decoder.logits_dense.kernel": (WIDTH, len(PIECES))} if gated else {}
    for side in ("encoder", "decoder"):
        shapes |= {f"{side}.relpos_bias.rel_embedding": (HEADS, 32), f"{side}.{side}_norm.scale": (WIDTH,)}
    decoder = {"self_attention": "self_attention", "encoder_decoder_attention": "cross_attention"}
    for layer in ("encoder.layers_0", "decoder.layers_0", "decoder.layers_1"):
        for attention, norm in (decoder if "decoder" in layer else {"attention": "attention"}).items():
            shapes |= {f"{layer}.{attention}.{part}.kernel": (WIDTH, INNER) for part in ("query", "key", "value")}
            shapes |= {
                f"{layer}.{attention}.out.kernel": (INNER, WIDTH),
                f"{layer}.pre_{norm}_layer_norm.scale": (WIDTH,),
            }
        shapes |= {f"{layer}.mlp.{part}.kernel": (WIDTH, HIDDEN) for part in (("wi_0", "wi_1") if gated else ("wi",))}
        shapes |= {f"{layer}.mlp.wo.kernel": (HIDDEN, WIDTH), f"{layer}.pre_mlp_layer_norm.scale": (WIDTH,)}
    rng = np.random.default_rng(34)  # With this seed, greedy outputs end at several lengths.
    return {name: rng.normal(len(shape) == 1, 0.5, shape).astype("f") for name, shape in shapes.items()}


def t5x_logits(target, source, inputs):
    """T5's forward pass in NumPy, on T5X's parameters, for sequences short enough to have a bucket an offset."""

    def norm(x, name):
        return x / np.sqrt((x**2).mean(-1, keepdims=True) + 1e-6) * target[f"{name}.scale"]

    def attend(x, memory, name, bias):
        query, key, value = (
            (y @ target[f"{name}.{part}.kernel"]).reshape(len(y), HEADS, -1)
            for y, part in ((x, "query"), (memory, "key"), (memory, "value"))
        )
        weights = np.exp(np.einsum("qhd,khd->hqk", query, key) + bias)
        mixed = np.einsum("hqk,khd->qhd", weights / weights.sum(-1, keepdims=True), value)
        return mixed.reshape(len(x), -1) @ target[f"{name}.out.kernel"]

    def mlp(x, layer):
        x = norm(x, f"{layer}.pre_mlp_layer_norm")
        if f"{layer}.mlp.wi.kernel" in target:
            return np.maximum(x @ target[f"{layer}.mlp.wi.kernel"], 0) @ target[f"{layer}.mlp.wo.kernel"]
        gate = x @ target[f"{layer}.mlp.wi_0.kernel"]
        gate = gate / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (gate + 0.044715 * gate**3)))
        return (gate * (x @ target[f"{layer}.mlp.wi_1.kernel"])) @ target[f"{layer}.mlp.wo.kernel"]

    table = target["token_embedder.embedding"].astype(float)
    x, ahead = table[source], np.arange(len(source)) - np.arange(len(source))[:, None]
    bias = target["encoder.relpos_bias.rel_embedding"][:, abs(ahead) + 16 * (ahead > 0)]
    normed = norm(x, "encoder.layers_0.pre_attention_layer_norm")
    x = x + attend(normed, normed, "encoder.layers_0.attention", bias)
    memory = norm(x + mlp(x, "encoder.layers_0"), "encoder.encoder_norm")
    x, ahead = table[inputs], np.arange(len(inputs)) - np.arange(len(inputs))[:, None]
    bias = np.where(ahead > 0, -np.inf, target["decoder.relpos_bias.rel_embedding"][:, abs(ahead)])
    for layer in ("decoder.layers_0", "decoder.layers_1"):
        normed = norm(x, f"{layer}.pre_self_attention_layer_norm")
        x = x + attend(normed, normed, f"{layer}.self_attention", bias)
        x = x + attend(
            norm(x, f"{layer}.pre_cross_attention_layer_norm"), memory, f"{layer}.encoder_decoder_attention", 0
        )
        x = x + mlp(x, layer)
    return norm(x, "decoder.decoder_norm") @ target.get("decoder.logits_dense.kernel", table.T / WIDTH**0.5)


def save_t5x(folder, target, form="msgpack"):
    """A model folder, as T5X's own checkpointer or Orbax writes it."""
    step = folder / "checkpoint_1000"
    (folder / "checkpoint_900").mkdir(parents=True)
    save_tokenizer(folder)
    state = {"step": np.array(1000, np.int32)}
    if form != "msgpack":
        import orbax.checkpoint as ocp

        handler = ocp.PyTreeCheckpointHandler(use_ocdbt=form != "orbax", use_zarr3=form == "zarr3")
        ocp.Checkpointer(handler).save(step / "state", {"target": unflatten_dict(target, sep="."), "state": state})
        return folder
    leaves = dict(target)
    for name, array in target.items():
        if array.ndim == 2:
            metadata = {"compressor": {"id": "gzip"}, "shape": list(array.shape), "chunks": [4, array.shape[1]]}
            spec = {"driver": "zarr", "dtype": array.dtype.name, "metadata": metadata}
            kvstore = {"driver": "file", "path": str(step / f"target.{name}")}
            ts.open(spec | {"kvstore": kvstore}, create=True).result().write(array).result()
            leaves[name] = spec | {"kvstore": {"driver": "gfile", "path": f"target.{name}"}}
    content = {"version": 3, "optimizer": {"target": unflatten_dict(leaves, sep="."), "state": state}}
    (step / "checkpoint").write_bytes(msgpack_serialize(content))
    return folder


def rows(tokens):
    return Rows(np.array([tokens]), np.zeros((1, len(tokens)), int), np.arange(len(tokens))[None])


def keep(store, name, **settings):
    """Keep a model's first weights as if a run had ended with them."""
    source, splits = ModelSource(Model(name=str(name), **settings)), {"train": EXAMPLES, "gen": EXAMPLES}
    tokenizer, arch = source.fit((text for example in EXAMPLES for text in example[:2]), Braces.escapes)
    corpus = Corpus.of(Dataset("micro", splits, np.arange(len(EXAMPLES)), Braces()), tokenizer)
    model, params = source.build(arch, jnp.float32, tokenizer.kept)
    if params is None:
        rng, shapes = np.random.default_rng(1), jax.eval_shape(model.init, jax.random.key(0), rows([0]), rows([0]))
        params = jax.tree.map(lambda leaf: rng.normal(size=leaf.shape).astype("f"), shapes["params"])
    (folder := store / layout.WEIGHTS / RUN).mkdir(parents=True)
    (store / layout.MARKER).write_text('{"format_version": 1}')
    saved_model.write(folder, Seq2SeqWorkload(corpus, arch, 2, Sets.of(corpus.dataset, None), source), params)
    return SimpleNamespace(store=store, folder=folder, model=model, params=params, tokenizer=tokenizer)


def model_file(folder, text):
    (folder / "micro.py").write_bytes(text.encode())
    return folder / "micro.py"


@pytest.fixture(scope="module")
def t5(tmp_path_factory):
    folder = tmp_path_factory.mktemp("t5")
    return keep(folder / "store", save_t5x(folder / "t5x", t5x_target(gated=True)))


@pytest.fixture
def words(tmp_path):
    return keep(tmp_path / "store", model_file(tmp_path, MICRO))


class TestT5X:
    @pytest.mark.parametrize("gated", [False, True])
    def test_logits_are_those_of_the_checkpoint(self, tmp_path, gated):
        source = ModelSource(Model(name=str(save_t5x(tmp_path, target := t5x_target(gated)))))
        model, params = source.build(source.fit([])[1], jnp.float32)
        tokens, inputs = [4, 9, 12, 5, END], [START, 7, 7, 13]
        found = jax.jit(model.apply)({"params": params}, rows(tokens), rows(inputs))[0]
        np.testing.assert_allclose(found, t5x_logits(target, tokens, inputs), atol=1e-4)

    @pytest.mark.parametrize("form", ["orbax", "ocdbt", "zarr3"])
    def test_every_layout_is_the_same_model(self, tmp_path, form):
        target = {name: array.astype(jnp.bfloat16) for name, array in t5x_target(gated=False).items()}
        folders = save_t5x(tmp_path / "old", target), save_t5x(tmp_path / "new", target, form) / "checkpoint_1000"
        old, new = (ModelSource(Model(name=str(folder))) for folder in folders)
        assert old.hashes == new.hashes
        assert np.array_equal(new.checkpoint.tensors()["shared.weight"], target["token_embedder.embedding"])

    @pytest.mark.parametrize(
        ("removed", "message"),
        [
            ("checkpoint_1000/target.token_embedder.embedding/1.0", "not a whole T5X checkpoint"),
            ("checkpoint_1000/target.decoder.logits_dense.kernel", "lacks the parameter decoder.logits_dense"),
            ("tokenizer.json", "its vocabulary is not T5's"),
        ],
    )
    def test_a_part_that_was_not_copied_is_noticed(self, tmp_path, removed, message):
        path = save_t5x(tmp_path, t5x_target(gated=True)) / removed
        shutil.rmtree(path) if path.is_dir() else path.unlink()
        with pytest.raises(InputError, match=message):
            keep(tmp_path / "store", tmp_path)

    def test_another_activation_is_refused(self, tmp_path):
        (tmp_path / "config.gin").write_text("network.T5Config.mlp_activations = ('silu', 'linear')\n")
        with pytest.raises(InputError, match="has the activations"):
            keep(tmp_path / "store", save_t5x(tmp_path, t5x_target(gated=True)))


class TestSettings:
    def test_random_weights_need_only_the_configuration_and_the_tokenizer(self, t5, tmp_path):
        run(export, t5.store, "--out", tmp_path)
        (tmp_path / "model.safetensors").unlink()
        source = ModelSource(Model(name=str(tmp_path), pretrained=False))
        tokenizer, arch = source.fit([])
        assert (arch, source.build(arch, jnp.float32)[1]) == (t5.model.arch, None)
        assert tokenizer.encode(SOURCES) == t5.tokenizer.encode(SOURCES)
        assert set(source.hashes) == {"config.json", "tokenizer.json"}

    def test_a_model_without_weights_is_one_cell_either_way(self):
        assert Model(name="tiny", pretrained=False, vocabulary="task") == Model(name="tiny")

    @pytest.mark.parametrize("gated", [False, True])
    def test_a_cut_vocabulary_keeps_the_logits_of_the_tasks_tokens(self, tmp_path, gated):
        cut = keep(tmp_path / "store", save_t5x(tmp_path / "t5x", target := t5x_target(gated)), vocabulary="task")
        whole = np.array(cut.tokenizer.kept)
        assert [PIECES[token] for token in whole] == [*PIECES[:3], "▁a", "▁b", "▁c", "▁[", "▁]"]
        tokens, inputs = cut.tokenizer.encode(SOURCES)[1], [START, 6, 3, 7]
        found = jax.jit(cut.model.apply)({"params": cut.params}, rows(tokens), rows(inputs))[0]
        np.testing.assert_allclose(found, t5x_logits(target, whole[tokens], whole[inputs])[:, whole], atol=1e-4)
        reread = saved_model.SavedModel.read(cut.folder).tokenizer()
        assert reread.encode(["{ c } e"]) == [[6, 5, 7, UNKNOWN, END]]
        with pytest.raises(InputError, match="no longer fits"):
            run(export, cut.store, "--out", tmp_path / "out")

    def test_a_model_file_counts_by_its_text(self, tmp_path):
        texts = MICRO, "\ufeff" + MICRO.replace("\n", "\r\n"), MICRO.replace("hidden=8", "hidden=9")
        first, resaved, changed = (ModelSource(Model(name=str(model_file(tmp_path, text)))).hashes for text in texts)
        assert first == resaved != changed

    @pytest.mark.parametrize(
        ("text", "message"),
        [
            ("x = 1\n", "does not set ARCHITECTURE"),
            ("x = 1\ny = (\n", "line 2: SyntaxError"),
            (MICRO.replace("heads=2", "heads=0"), "line 3: ValueError: heads is 0"),
            (MICRO.replace("tied=False", "style='gpt'"), "style is 'gpt', but must be one of t5, bert"),
            (MICRO + ALWAYS_B + "class Other(Transformer): ...", "several subclasses of Transformer"),
        ],
    )
    def test_a_fault_in_a_model_file_is_named(self, tmp_path, text, message):
        with pytest.raises(InputError, match=rf"micro\.py.*{message}"):
            keep(tmp_path / "store", model_file(tmp_path, text))

    def test_a_missing_model_file(self, tmp_path):
        with pytest.raises(ValidationError, match="does not exist"):
            Model(name=str(tmp_path / "none.py"))


class TestPredict:
    def test_outputs_are_those_of_uncached_greedy_decoding(self, t5, tmp_path, monkeypatch):
        monkeypatch.setattr(greedy, "FIRST_CACHE", 2)
        target, sources, expected = t5x_target(gated=True), [*SOURCES, "{ e }", "dab", "e e"], []
        for source in sources:
            ids, output = t5.tokenizer.encode([source])[0], [START]
            while len(output) <= 8 and output[-1] != END:
                output.append(int(t5x_logits(target, ids, output)[-1].argmax()))
            expected.append(
                {"source": source, "prediction": t5.tokenizer.decode(np.array(output)), "cut": output[-1] != END}
            )
        (tmp_path / "new.txt").write_text("\n".join(sources))
        result = run(predict, t5.store, "--input", tmp_path / "new.txt", "--json", "--max-tokens", 8)
        assert [json.loads(line) for line in result.stdout.splitlines()] == expected
        assert len({row["prediction"] for row in expected}) > 2
        assert {row["cut"] for row in expected} == {False, True}
        assert "had not ended after 8 tokens" in result.stderr
        assert "lacks characters" not in result.stderr

    @pytest.mark.slow
    def test_a_kept_subclass_runs_only_when_it_is_trusted(self, tmp_path):
        stubborn = keep(tmp_path / "store", path := model_file(tmp_path, MICRO + ALWAYS_B))
        path.unlink()
        with pytest.raises(InputError, match="--trust-code"):
            run(predict, stubborn.store, "a")
        assert run(predict, stubborn.folder, "a", "--trust-code", "--max-tokens", 3).stdout == "b b b\n"

    @pytest.mark.parametrize(
        ("arguments", "message"),
        [
            (["a", "b aa"], r"input 2: 'aa' is not in this run's vocabulary.*Did you mean 'a'"),
            (["a " * 12], "input 1: the input has 13 tokens, and this model takes at most 12"),
            (["a", "--max-tokens", 13], "Use at most 12"),
            (["a", "--run", "f"], f"no kept run whose name starts with f.*{RUN}"),
            (["a", " "], "Input 2 is empty"),
            ([], "Give the inputs"),
        ],
    )
    def test_bad_input(self, words, arguments, message):
        with pytest.raises(InputError, match=message):
            run(predict, words.store, *arguments)

    def test_a_run_is_chosen_by_its_name(self, words):
        shutil.copytree(words.folder, words.folder.with_name(RUN + "1"))
        with saved_model.opened(str(words.store), RUN) as chosen:
            assert chosen.folder == words.folder
        with pytest.raises(InputError, match="has 2 kept runs"):
            run(predict, words.store, "a")

    def test_a_later_format_is_refused(self, words):
        (words.folder / saved_model.RECORD).write_text('{"format_version": 2}')
        with pytest.raises(InputError, match="format version 2"):
            run(predict, words.store, "a")


class TestExport:
    def test_an_export_is_imported_unchanged(self, t5, tmp_path):
        assert "{ as [" in run(export, t5.store, "--out", tmp_path).stdout
        source = ModelSource(Model(name=str(tmp_path)))
        model, params = source.build(source.fit([])[1], jnp.float32)
        assert model.arch == t5.model.arch
        np.testing.assert_equal(flatten_dict(params), flatten_dict(t5.params))
        with pytest.raises(InputError, match="writes over nothing"):
            run(export, t5.store, "--out", tmp_path)

    def test_only_a_t5_is_exported(self, tmp_path):
        bert = keep(tmp_path / "store", model_file(tmp_path, MICRO.replace("tied=False", "style='bert'")))
        with pytest.raises(InputError, match="is not a T5"):
            run(export, bert.store, "--out", tmp_path / "out")

    @pytest.mark.reference
    @pytest.mark.parametrize("kind", ["1.0", "1.1", "words, untied and scaled", "words, tied and unscaled"])
    def test_transformers_gives_the_same_logits_and_outputs(self, tmp_path, kind):
        import torch
        from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

        if kind.startswith("words"):
            name = model_file(tmp_path, MICRO if "untied" in kind else MICRO.replace("tied", "scale_output"))
        else:
            name = save_t5x(tmp_path / "t5x", t5x_target(gated=kind == "1.1"))
        ours = keep(tmp_path / "store", name)
        run(export, ours.store, "--out", out := tmp_path / "out")
        theirs, report = AutoModelForSeq2SeqLM.from_pretrained(out, output_loading_info=True)
        assert not any(report.values())
        tokenizer = AutoTokenizer.from_pretrained(out)
        ids, inputs = tokenizer(SOURCES[1])["input_ids"], [START, 3, 4, 5]
        assert [ids] == ours.tokenizer.encode(SOURCES[1:2])
        with torch.no_grad():
            expected = theirs(torch.tensor([ids]), decoder_input_ids=torch.tensor([inputs])).logits
        found = jax.jit(ours.model.apply)({"params": ours.params}, rows(ids), rows(inputs))
        np.testing.assert_allclose(found, expected, atol=1e-4)
        # transformers sizes its cache by the encoder's depth, which is too little for this decoder.
        batch = tokenizer(SOURCES, padding=True, return_tensors="pt")
        outputs = theirs.generate(**batch, max_new_tokens=12, use_cache=False)
        texts = tokenizer.batch_decode(outputs, skip_special_tokens=True)
        texts = [" ".join(text.replace("[", "{").replace("]", "}").split()) for text in texts]
        assert run(predict, ours.store, *SOURCES, "--max-tokens", 12).stdout.splitlines() == texts
