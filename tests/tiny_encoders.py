"""Encoder directories with tiny random weights, for each supported architecture."""

import string

import torch
import transformers

SPECIAL_TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
CHARACTERS = string.ascii_lowercase + string.digits + string.punctuation
VOCABULARY = [*SPECIAL_TOKENS, *CHARACTERS, *(f"##{character}" for character in CHARACTERS)]
_SIZES = {"vocab_size": 300, "hidden_size": 32, "num_hidden_layers": 4, "num_attention_heads": 2, "pad_token_id": 0}
_DEBERTA = {"relative_attention": True, "position_buckets": 16, "norm_rel_ebd": "layer_norm", "pos_att_type": ["c2p"]}
ARCHITECTURES = {
    "bert": {},
    "xlm-roberta": {},
    "distilbert": {"hidden_dim": 64},
    "electra": {"embedding_size": 16},
    "albert": {"embedding_size": 16, "hidden_dropout_prob": 0.1, "attention_probs_dropout_prob": 0.1},
    "mpnet": {},
    "deberta-v2": _DEBERTA,
    "modernbert": dict.fromkeys(("bos_token_id", "cls_token_id", "eos_token_id", "sep_token_id"), 2),
}


def build_config(architecture, **overrides):
    options = _SIZES | {"intermediate_size": 64} | ARCHITECTURES[architecture] | overrides
    return transformers.AutoConfig.for_model(architecture, **options)


def save_weights(directory, architecture, **overrides):
    torch.manual_seed(0)
    transformers.AutoModel.from_config(build_config(architecture, **overrides)).save_pretrained(directory)


def save_encoder(directory, architecture, **overrides):
    """Write an encoder of `architecture` with a character-level WordPiece tokenizer, and return its name."""
    save_weights(directory, architecture, **overrides)
    transformers.BertTokenizer({token: index for index, token in enumerate(VOCABULARY)}).save_pretrained(directory)
    return str(directory)
