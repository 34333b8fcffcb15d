"""Word starts of SentencePiece vocabularies, against the tokenizer's output for the whole text."""

from itertools import chain

import pytest
import transformers

from eventsift.data.language import DEFAULT_ENCODERS
from eventsift.modeling.encoder import load_tokenizer
from eventsift.preprocessing.tokenization import WordTokenizer

TEXTS = {
    "english": "They didn't buy the IL-2-based drug (Proleukin), worth $3.5bn.",
    "korean": "삼성전자가 미국의 전장 기업 하만을 80억 달러에 인수했다.",
    "thai": "บริษัทได้เข้าซื้อกิจการโรงงาน ในกรุงเทพมหานคร เมื่อวานนี้",
    "separators": "Title\r\nfirst\tsecond\u00a0third  fourth\u200bfifth",
}


@pytest.fixture(scope="module", params=DEFAULT_ENCODERS["other"])
def tokenizer(request):
    return load_tokenizer(request.param)


def list_pieces(tokenizer, text):
    (tokenized,) = tokenizer.tokenize_texts([text])
    return tokenizer.pretrained.convert_ids_to_tokens(list(chain.from_iterable(tokenized.tokens)))


@pytest.mark.parametrize("language", TEXTS)
def test_word_starts_equal_those_of_the_tokenizer(tokenizer, language):
    actual, expected = list_pieces(tokenizer, TEXTS[language]), tokenizer.pretrained.tokenize(TEXTS[language])
    # A zero-width space is a word that has no token of its own.
    assert "".join(actual).replace("<unk>", "") == "".join(expected)
    assert actual.count("<unk>") == TEXTS[language].count("\u200b")


def test_legacy_word_starts_preserve_the_tokens_of_format_1(tokenizer):
    assert list_pieces(tokenizer, "They didn't") == ["▁They", "▁didn", "'", "t"]
    legacy = WordTokenizer(tokenizer.pretrained, legacy_word_starts=True)
    assert list_pieces(legacy, "They didn't") == ["▁They", "▁didn", "▁'", "▁t"]


def test_every_word_has_a_token_despite_unusual_characters(tokenizer):
    (tokenized,) = tokenizer.tokenize_texts(["a\ud800b\x00c ▁ \u00b4x 👩‍👩‍👧<mask>"])
    assert all(tokenized.tokens) and tokenizer.mask_id not in chain.from_iterable(tokenized.tokens)


@pytest.mark.parametrize(("add_prefix_space", "expected"), [(False, "a-aĠa"), (True, "Ġa-aĠa")])
def test_byte_level_vocabulary_marks_only_its_own_word_starts(add_prefix_space, expected):
    tokens = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", "Ġ", "a", "-", "Ġa"]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    pretrained = transformers.RobertaTokenizer(vocabulary, [("Ġ", "a")], add_prefix_space=add_prefix_space)
    assert "".join(list_pieces(WordTokenizer(pretrained), "a-a a")) == expected == "".join(pretrained.tokenize("a-a a"))
