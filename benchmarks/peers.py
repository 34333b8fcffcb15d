"""The baselines of the speed benchmark. Each runs the same encoder as the measured model."""

import numpy as np
import onnxruntime
import torch
import transformers
from onnxruntime.quantization import QuantType, quantize_dynamic

from common import measure_seconds


def save_encoder(extractor, directory):
    extractor.engine.network.encoder.save_pretrained(directory)
    extractor.tokenizer.pretrained.save_pretrained(directory)
    return directory


def build_stock_pipeline(directory):
    """Build the pipeline as the official NER backend does."""
    return transformers.pipeline("ner", model=str(directory), device="cpu")


class _TokenVectors(torch.nn.Module):
    """The exporter passes arguments by position, which the encoder does not accept."""

    def __init__(self, encoder):
        super().__init__()
        self.encoder = encoder

    def forward(self, input_ids, attention_mask):
        return self.encoder(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state


def build_onnx_encoder(directory):
    """Return a function that runs the encoder alone over texts, sorted by length and truncated to 512 tokens."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
    encoder = transformers.AutoModel.from_pretrained(directory, attn_implementation="eager", add_pooling_layer=False)
    inputs = ["input_ids", "attention_mask"]
    example = tokenizer(["one text", "another, longer text"], padding=True, return_tensors="pt")
    axes = {key: {0: "batch", 1: "length"} for key in inputs}
    arguments = tuple(example[key] for key in inputs)
    exported = _TokenVectors(encoder).eval()
    torch.onnx.export(exported, arguments, directory / "fp32.onnx", input_names=inputs, dynamic_axes=axes, dynamo=False)
    quantize_dynamic(directory / "fp32.onnx", directory / "int8.onnx", weight_type=QuantType.QInt8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(directory / "int8.onnx", options)

    def encode_texts(texts):
        rows = sorted(tokenizer(texts, truncation=True, max_length=512)["input_ids"], key=len)
        batch_size = 16 if len(rows[len(rows) // 2]) < 128 else 2  # long texts are faster in small batches
        for start in range(0, len(rows), batch_size):
            batch = tokenizer.pad({"input_ids": rows[start : start + batch_size]}, return_tensors="np")
            session.run(None, {key: batch[key].astype(np.int64) for key in inputs})

    return encode_texts


def measure_trainer_throughput(directory, texts):
    """Return the tokens per second of `transformers.Trainer` on token classification, in fp32 with batches of 8."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
    encoded = tokenizer(texts, truncation=True, max_length=512)["input_ids"]
    rows = [{"input_ids": ids, "labels": [0] * len(ids)} for ids in encoded]
    trainer = transformers.Trainer(
        transformers.AutoModelForTokenClassification.from_pretrained(directory, num_labels=9),
        transformers.TrainingArguments(directory / "trainer", num_train_epochs=1, save_strategy="no", report_to=[]),
        data_collator=transformers.DataCollatorForTokenClassification(tokenizer),
        train_dataset=rows,
    )
    trainer.remove_callback(transformers.PrinterCallback)
    trainer.remove_callback(transformers.ProgressCallback)
    return sum(map(len, encoded)) / measure_seconds(trainer.train)
