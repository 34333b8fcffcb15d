"""Word offsets and windows."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from eventsift import Extractor, Schema
from eventsift.data.segmentation import count_reading_words
from eventsift.preprocessing.tokenization import split_into_windows
from samples import ENCODER, find_offsets, texts


@pytest.fixture(scope="module")
def tokenizer():
    return Extractor.create_untrained(Schema(("E",)), ENCODER).tokenizer


def tokenize_text(tokenizer, text):
    return tokenizer.tokenize_texts([text])[0]


@given(texts)
def test_words_cover_all_non_whitespace_in_order(tokenizer, text):
    words = tokenize_text(tokenizer, text)
    assert "".join(text[start:end] for start, end in words.offsets) == "".join(text.split())
    assert all(words.tokens)
    assert all(words.find_word_span(*span) == (index, index) for index, span in enumerate(words.offsets))


@pytest.mark.parametrize(
    ("text", "annotated", "aligned"),
    [
        ("an IL-2-induced rise", "induced", "induced"),
        ("公司收购了它", "收购", "收购"),
        ("👩‍👩‍👧\r\nthey attacked, twice", " attacked, ", "attacked"),
        ("they attacked", "attack", "attacked"),
    ],
)
def test_spans_align_to_words(tokenizer, text, annotated, aligned):
    words = tokenize_text(tokenizer, text)
    assert words.get_offsets(*words.find_word_span(*find_offsets(text, annotated))) == find_offsets(text, aligned)


@given(
    st.lists(st.sampled_from(["a", "unbelievably", "xqzjkw" * 9, "中"]), min_size=1, max_size=400), st.integers(0, 40)
)
def test_windows_respect_max_tokens_and_cores_partition_the_words(tokenizer, words, margin):
    windows = split_into_windows(tokenize_text(tokenizer, " ".join(words)), 128, margin)
    assert (windows[0].core_start, windows[-1].core_end) == (0, len(words))
    assert all(left.core_end == right.core_start for left, right in pairwise(windows))
    assert all(
        w.start <= w.core_start < w.core_end <= w.end and len(w.get_token_ids()) == w.token_count <= 128
        for w in windows
    )


def test_special_token_strings_are_tokenized_as_text(tokenizer):
    tokens = {token for word in tokenize_text(tokenizer, "a [SEP] b [MASK] \ud800").tokens for token in word}
    assert tokens.isdisjoint({tokenizer.end_id, tokenizer.mask_id})


def test_two_chinese_characters_count_as_one_word():
    assert count_reading_words("公司收购 ACME , twice") == 4
