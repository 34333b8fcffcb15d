"""Thread counts of the inference executor."""

import threading

import torch

from eventsift.inference.executor import get_inference_executor


def test_executor_divides_cores_without_affecting_other_threads():
    core_count, thread_counts = torch.get_num_threads(), []
    assert get_inference_executor().submit(torch.get_num_threads).result() == core_count // min(core_count, 4)
    thread = threading.Thread(target=lambda: thread_counts.append(torch.get_num_threads()))
    thread.start()
    thread.join()
    assert thread_counts == [core_count]
