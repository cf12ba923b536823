import numpy as np
import pytest
import tokenizers

from cgjax.data.dataset import Dataset, Example
from cgjax.errors import InputError
from cgjax.text.corpus import Corpus
from cgjax.text.tokenizer import read_t5_tokenizer

PIECES = ["<pad>", "</s>", "<unk>", "▁", "▁a", "b"]


@pytest.fixture
def path(tmp_path):
    """A tokenizer like T5's, to which someone has added a brace."""
    made = tokenizers.Tokenizer(tokenizers.models.Unigram([(piece, -1.0) for piece in PIECES], unk_id=2))
    made.pre_tokenizer, made.decoder = tokenizers.pre_tokenizers.Metaspace(), tokenizers.decoders.Metaspace()
    made.add_special_tokens(PIECES[:3])
    made.add_tokens(["{"])
    made.save(str(tmp_path / "tokenizer.json"))
    return tmp_path / "tokenizer.json"


def test_added_tokens_stay_words_and_lost_targets_are_found(path):
    examples = [Example("a", target) for target in ("ab b", "a { b", "a }")]
    corpus = Corpus.of(Dataset("braces", {"train": examples}, np.arange(3)), read_t5_tokenizer(path, 8))
    assert [corpus.tokenizer.decode(corpus.target.row(row)) for row in range(3)] == ["ab b", "a { b", "a"]
    assert corpus.writable.tolist() == [True, True, False]


def test_a_tokenizer_larger_than_the_model_is_refused(path):
    with pytest.raises(InputError, match=r"tokenizer\.json.* 7 .* 6\b"):
        read_t5_tokenizer(path, 6)


def test_an_escape_is_read_back_and_its_stand_in_is_lost(path):
    tokenizer = read_t5_tokenizer(path, 8).with_escapes({"}": "b"})
    examples = [Example("a", target) for target in ("a} }", "a b")]
    corpus = Corpus.of(Dataset("braces", {"train": examples}, np.arange(2)), tokenizer)
    assert tokenizer.encode(["a} }"]) == read_t5_tokenizer(path, 8).encode(["ab b"])
    assert corpus.writable.tolist() == [True, False]
