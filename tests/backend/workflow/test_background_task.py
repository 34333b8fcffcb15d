import itertools
import threading
from concurrent.futures import CancelledError

import pytest

from eventsift_backend.workflow.background_task import BackgroundTask


def test_caller_keeps_control_until_the_result_is_ready():
    may_finish = threading.Event()
    with BackgroundTask(lambda progress: may_finish.wait(60), None) as task:
        assert not task.wait(0.01)
        may_finish.set()
        assert task.wait(60) and task.get_result() is True


def test_leaving_the_context_cancels_an_endless_task():
    def count_forever(progress):
        for step in itertools.count():
            progress(step, 0)

    has_started = threading.Event()
    with BackgroundTask(count_forever, lambda *_: has_started.set()) as task:
        assert has_started.wait(60)
    with pytest.raises(CancelledError):
        task.get_result()
