"""Language detection and default encoders."""

from collections.abc import Sequence

import regex

# language: (on a CPU or MPS, on CUDA). docs/accuracy.md has the supporting measurements.
DEFAULT_ENCODERS = {
    "english": ("sentence-transformers/all-MiniLM-L12-v2", "intfloat/e5-base-v2"),
    "chinese": ("google-bert/bert-base-chinese@4", "google-bert/bert-base-chinese"),
    "other": ("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", "FacebookAI/xlm-roberta-base"),
}

_SAMPLE_TEXT_COUNT = 500
_SAMPLE_CHARACTERS = 2000
_ENGLISH_WORDS = frozenset(
    {"the", "of", "and", "to", "with", "for", "that", "is", "was", "were", "by", "from", "are", "this", "has", "at"}
)


def sample_texts(texts: Sequence[str]) -> list[str]:
    """Return an evenly spaced sample of `texts`, each truncated."""
    return [text[:_SAMPLE_CHARACTERS] for text in texts[:: max(len(texts) // _SAMPLE_TEXT_COUNT, 1)]]


def detect_language(texts: Sequence[str]) -> str:
    """Classify `texts` as "english", "chinese" or "other", by script and English function words."""
    sample = " ".join(sample_texts(texts)).lower()
    han_count = len(regex.findall(r"\p{Han}", sample))
    words = regex.findall(r"(?V1)[\p{L}--\p{Han}]+", sample)
    ascii_words = [word for word in words if word.isascii()]
    if han_count > len(words) and len(regex.findall(r"[\p{Hiragana}\p{Katakana}]", sample)) < han_count / 10:
        return "chinese"
    is_english = sum(word in _ENGLISH_WORDS for word in ascii_words) >= 0.05 * len(words)
    return "english" if is_english and len(ascii_words) >= 0.9 * (len(words) + han_count / 2) else "other"


def get_default_encoder(texts: Sequence[str], cuda: bool) -> str:
    """Return the encoder name for the language of `texts`; `cuda` selects the larger model."""
    return DEFAULT_ENCODERS[detect_language(texts)][cuda]


def list_default_encoders() -> list[str]:
    return [name for names in DEFAULT_ENCODERS.values() for name in names]
