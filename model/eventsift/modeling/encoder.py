"""Loading and validation of the pretrained encoder."""

import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import regex
import torch
import transformers
from torch import Tensor, nn

from eventsift.data.language import DEFAULT_ENCODERS, detect_language, sample_texts
from eventsift.errors import EncoderError
from eventsift.modeling.layers import PooledDropout
from eventsift.preprocessing.tokenization import WordTokenizer

_MAX_UNKNOWN_FRACTION = 0.15
# Eager attention: on a CPU, the fused kernel's backward pass takes a third of a bf16 step.
_MODEL_OPTIONS: dict[str, Any] = {"attn_implementation": "eager", "dtype": "float32", "trust_remote_code": False}
# While it builds a model, transformers replaces functions of torch. Overlapping calls would never restore them.
_TRANSFORMERS_LOCK = threading.RLock()


def check_vocabulary(name: str, tokenizer: WordTokenizer, texts: Sequence[str]) -> None:
    """Raise EncoderError if the `tokenizer` of encoder `name` does not cover `texts`: training would fail silently."""
    sample = sample_texts(texts)
    unknown_count = word_count = 0
    for tokenized in tokenizer.tokenize_texts(sample):
        for (start, end), tokens in zip(tokenized.offsets, tokenized.tokens, strict=True):
            if tokenized.text[start].isalpha():
                word_count += 1
                # A byte-level vocabulary has no unknown token: it produces more tokens than characters.
                unknown_count += tokenizer.unknown_id in tokens or len(tokens) > end - start
    if unknown_count > _MAX_UNKNOWN_FRACTION * word_count:
        language = detect_language(sample)
        alternative = DEFAULT_ENCODERS["other" if DEFAULT_ENCODERS[language][0] == name else language][0]
        raise EncoderError(
            f"The vocabulary of encoder {name} lacks {unknown_count / word_count:.0%} of the words in the texts. "
            f"Use an encoder for their language, such as {alternative}."
        )


def load_encoder(name: str) -> tuple[nn.Module, WordTokenizer]:
    """Load `name`, a Hugging Face model or a directory, or raise EncoderError. `NAME@N` loads the first N layers."""
    source, layer_count = name, None
    if (match := regex.fullmatch(r"(.+)@([1-9]\d*)", name)) and not Path(name).is_dir():
        source, layer_count = match[1], int(match[2])
    try:
        with _TRANSFORMERS_LOCK:
            config, tokenizer = _load_config(source), load_tokenizer(source)
            if layer_count and layer_count < config.num_hidden_layers:
                _truncate_layers(config, layer_count)
            encoder = transformers.AutoModel.from_pretrained(source, config=config, **_MODEL_OPTIONS)
        return _prepare_encoder(encoder), tokenizer
    except (OSError, ValueError) as error:
        raise EncoderError(
            f"The encoder {name} could not be loaded: {str(error).splitlines()[0]} Pass the name of a BERT-family "
            "model on huggingface.co or, without internet access, the path of a directory that contains one."
        ) from error


def load_tokenizer(source: str | Path, legacy_word_starts: bool = False) -> WordTokenizer:
    """Load the tokenizer of `source`. Raise ValueError if it is not BERT-style."""
    with _TRANSFORMERS_LOCK:
        options = {"trust_remote_code": False, "split_special_tokens": True}
        tokenizer = transformers.AutoTokenizer.from_pretrained(source, **options)
    if not tokenizer.is_fast or tokenizer.mask_token_id is None or len(tokenizer("")["input_ids"]) != 2:
        raise ValueError("It has no fast BERT-style tokenizer.")
    return WordTokenizer(tokenizer, legacy_word_starts)


def build_empty_encoder(directory: Path) -> nn.Module:
    """Build the encoder that the config in `directory` describes, with uninitialized weights."""
    with _TRANSFORMERS_LOCK:
        config = _load_config(directory)
        # Unlike `no_init_weights`, the meta device does not disable initialization on other threads.
        with torch.device("meta"):
            encoder = transformers.AutoModel.from_config(config, **_MODEL_OPTIONS)
        encoder.to_empty(device="cpu")
        # As in `from_pretrained`, this skips the weights and computes the buffers, which are not stored.
        for weight in encoder.parameters():
            weight._is_hf_initialized = True
        encoder.initialize_weights()
    return _prepare_encoder(encoder)


def build_random_encoder(width: int) -> nn.Module:
    """Build a one-layer BERT with random weights, whose hidden size and vocabulary size are `width`."""
    sizes = {"vocab_size": width, "hidden_size": width, "intermediate_size": 2 * width}
    with _TRANSFORMERS_LOCK:
        config = transformers.BertConfig(num_hidden_layers=1, num_attention_heads=2, **sizes)
        return _prepare_encoder(transformers.AutoModel.from_config(config, **_MODEL_OPTIONS))


def _load_config(source: str | Path) -> Any:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)


def _truncate_layers(config: Any, layer_count: int) -> None:
    """Reduce `config` to its first `layer_count` layers, including per-layer lists such as `layer_types`."""
    depth = config.num_hidden_layers
    lists = {key: value for key, value in vars(config).items() if isinstance(value, list) and len(value) == depth}
    config.update({"num_hidden_layers": layer_count} | {key: value[:layer_count] for key, value in lists.items()})


def _prepare_encoder(encoder: Any) -> nn.Module:
    if not hasattr(encoder, "embeddings"):
        raise ValueError(f"{type(encoder).__name__} does not have the BERT architecture.")
    if hasattr(encoder, "pooler"):
        encoder.pooler = None
    # Most of a small encoder's weights are word embeddings, which a few thousand sentences barely update.
    encoder.get_input_embeddings().requires_grad_(False)
    encoder.embeddings.register_forward_hook(_cast_to_autocast_dtype)
    for parent in list(encoder.modules()):
        for name, child in parent.named_children():
            if isinstance(child, nn.Dropout):
                # Attention modules also hold the dropout of their output and of position embeddings.
                in_self_attention = type(parent).__name__.endswith("SelfAttention")
                on_attention_weights = name == "attention_dropout" or (name == "dropout" and in_self_attention)
                setattr(parent, name, PooledDropout(0.0 if on_attention_weights else child.p))
    return encoder


def _cast_to_autocast_dtype(module: nn.Module, inputs: Any, embedded: Tensor) -> Tensor:
    """Keep the residual stream in bf16 too. Left in fp32, it is converted again before every matrix product."""
    device = embedded.device.type
    return embedded.to(torch.get_autocast_dtype(device)) if torch.is_autocast_enabled(device) else embedded
