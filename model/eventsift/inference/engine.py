"""Batched, threaded forward passes over streams of texts."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice, pairwise
from typing import Any, Self, TypeVar

import torch

from eventsift.data.segmentation import count_utf8_bytes
from eventsift.inference.executor import get_inference_executor
from eventsift.inference.quantization import optimize_for_inference, record_activation_ranges
from eventsift.modeling.device_lock import lock_device
from eventsift.modeling.network import EventNetwork, NetworkOutput
from eventsift.preprocessing.batching import Batch, batch_by_length, collate_windows
from eventsift.preprocessing.corpus_statistics import CorpusStatistics
from eventsift.preprocessing.tokenization import TokenizedText, Window, WordTokenizer, split_into_windows

_CHUNK_BYTES = 200_000
_WINDOW_TOKENS = 256
_CPU_BATCH_TOKENS = 1024
_GPU_BATCH_TOKENS = 8192

Result = TypeVar("Result")


def chunk_texts(texts: Iterable[str], chunk_bytes: int = _CHUNK_BYTES) -> Iterator[list[str]]:
    """Group `texts` into lists of about `chunk_bytes`, which bounds memory and still allows batching by length."""
    chunk: list[str] = []
    byte_count = 0
    for text in texts:
        chunk.append(text)
        byte_count += count_utf8_bytes(text) + 10
        if byte_count >= chunk_bytes:
            yield chunk
            chunk, byte_count = [], 0
    if chunk:
        yield chunk


@dataclass(frozen=True, eq=False)
class InferenceEngine:
    """Runs `network` on texts. `activation_ranges` set the int8 scales per layer; without them, int8 is disabled."""

    tokenizer: WordTokenizer
    network: EventNetwork
    statistics: CorpusStatistics = field(default_factory=CorpusStatistics)
    activation_ranges: Mapping[str, torch.Tensor] = field(default_factory=dict)

    @cached_property
    def optimized_network(self) -> EventNetwork:
        return optimize_for_inference(self.network, self.activation_ranges)

    def clear_cache(self) -> None:
        """Discard `optimized_network`, which training invalidates."""
        with suppress(AttributeError):
            object.__delattr__(self, "optimized_network")

    def build_windows(self, tokenized: TokenizedText) -> list[Window]:
        """Split `tokenized` into windows whose margins contain the arguments of the triggers in their cores."""
        config: Any = self.network.encoder.config
        # Two positions for the special tokens, and two that RoBERTa reserves.
        max_tokens = min(config.max_position_embeddings, 512) - 4
        margin_words = max(self.statistics.max_link_distance, self.statistics.max_span_width)
        margin = min(round(margin_words * self.statistics.tokens_per_word), max_tokens // 3)
        return split_into_windows(tokenized, min(max(_WINDOW_TOKENS, 3 * margin), max_tokens), margin)

    def build_batch(self, windows: Sequence[Window]) -> Batch:
        return collate_windows(windows, self.tokenizer).to(self.network.hardware.device)

    def calibrate_quantization(self, windows: Sequence[Window]) -> Self:
        """Return an engine with the activation ranges that the current weights produce on `windows`."""
        device_lock = lock_device(self.network.hardware.device)
        with device_lock, record_activation_ranges(self.network.encoder) as ranges, torch.inference_mode():
            for group in batch_by_length(windows, _CPU_BATCH_TOKENS):
                self.network.encode_words(self.build_batch([windows[index] for index in group]))
        return replace(self, activation_ranges=ranges)

    def run_inference(
        self, texts: Iterable[str], postprocess: Callable[[Batch, NetworkOutput], Sequence[Result]]
    ) -> Iterator[tuple[str, list[Window], list[Result]]]:
        """Lazily yield each of `texts` with its windows and their results. `postprocess` returns one per batch row."""
        network = self.optimized_network
        on_cpu = network.hardware.device.type == "cpu"

        @torch.inference_mode()
        def run_batch(windows: list[Window]) -> Sequence[Result]:
            with lock_device(network.hardware.device):
                batch = self.build_batch(windows)
                return postprocess(batch, network(batch, self.statistics))

        def submit_chunk(chunk: list[str]) -> Iterator[tuple[str, list[Window], list[Result]]]:
            text_windows = [self.build_windows(tokenized) for tokenized in self.tokenizer.tokenize_texts(chunk)]
            all_windows = list(chain.from_iterable(text_windows))
            groups = batch_by_length(all_windows, _CPU_BATCH_TOKENS if on_cpu else _GPU_BATCH_TOKENS)
            # A single batch uses a pool too: on all cores, each operation would stall while training runs.
            map_batches = get_inference_executor(low_latency=len(groups) == 1).map if on_cpu else map
            results = map_batches(run_batch, [[all_windows[index] for index in group] for group in groups])

            def collect_results() -> Iterator[tuple[str, list[Window], list[Result]]]:
                by_index = dict(zip(chain.from_iterable(groups), chain.from_iterable(results), strict=True))
                ordered = (by_index.pop(index) for index in range(len(all_windows)))
                for text, windows in zip(chunk, text_windows, strict=True):
                    yield text, windows, list(islice(ordered, len(windows)))

            return collect_results()

        # `pairwise` submits the next chunk before the caller consumes the current one.
        for chunk_results, _ in pairwise(chain(map(submit_chunk, chunk_texts(texts)), [iter(())])):
            yield from chunk_results
