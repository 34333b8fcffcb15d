"""Device selection and the self-test. The CPU stands in for an accelerator, except where one is present."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import torch

from eventsift import Extractor
from eventsift.errors import DeviceError
from eventsift.modeling import hardware, self_test
from eventsift.modeling.device_lock import lock_device
from eventsift.modeling.hardware import Hardware
from eventsift.modeling.network import EventNetwork
from eventsift.training.pipeline import TrainingOptions, train_extractor
from samples import ENCODER, NEWS

FP32 = Hardware(torch.device("cpu"))


@pytest.fixture
def machine(monkeypatch):
    """A machine whose available and faulty accelerators the test sets. `tested` records the self-tests."""
    state = SimpleNamespace(available=set(), faulty=set(), tested=[])

    def record_self_test(candidate):
        state.tested.append(candidate.device.type)
        if candidate.device.type in state.faulty:
            raise NotImplementedError("aten::bincount is not implemented")

    monkeypatch.delenv("EVENTSIFT_DEVICE", raising=False)
    monkeypatch.setattr(hardware, "run_self_test", record_self_test)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: True)
    for name in ("cuda", "mps"):
        monkeypatch.setitem(hardware._ACCELERATORS, name, lambda name=name: name in state.available)
    hardware._passes_test.cache_clear()
    yield state
    hardware._passes_test.cache_clear()


@pytest.mark.parametrize(
    ("value", "available", "faulty", "expected", "tested"),
    [
        ("", [], [], "cpu", []),
        ("auto", ["cuda"], [], "cuda", ["cuda"]),
        ("auto", ["mps"], [], "mps", ["mps"]),
        ("auto", ["mps"], ["mps"], "cpu", ["mps"]),
        ("cpu", ["cuda"], [], "cpu", []),
        ("mps", ["cuda", "mps"], ["mps"], "mps", []),
    ],
)
def test_detect_selects_the_device_and_tests_it_once(machine, monkeypatch, value, available, faulty, expected, tested):
    machine.available, machine.faulty = available, faulty
    monkeypatch.setenv("EVENTSIFT_DEVICE", value)
    assert [Hardware.detect().device.type for _ in range(2)] == [expected] * 2
    assert machine.tested == tested


def test_failed_self_test_logs_its_cause(machine, caplog):
    machine.available = machine.faulty = {"mps"}
    Hardware.detect()
    assert "mps device is not used" in caplog.text and "aten::bincount" in caplog.text


@pytest.mark.parametrize(("value", "message"), [("gpu", "'gpu' is not a device"), ("cuda", "no such device")])
def test_python_api_rejects_an_invalid_or_unavailable_device(machine, monkeypatch, tmp_path, value, message):
    monkeypatch.setenv("EVENTSIFT_DEVICE", value)
    with pytest.raises(DeviceError, match=message):
        Extractor.load(tmp_path)
    with pytest.raises(DeviceError, match=message):
        train_extractor(NEWS[:5])


@pytest.mark.parametrize("bf16", [False, True])
def test_self_test_passes_in_inference_mode_and_preserves_the_random_state(bf16):
    before = torch.get_rng_state()
    with torch.inference_mode():
        self_test.run_self_test(Hardware(torch.device("cpu"), bf16=bf16))
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("name", ["cuda", "mps"])
def test_present_accelerator_passes_the_self_test(name):
    if not hardware._ACCELERATORS[name]():
        pytest.skip(f"no {name} device")
    self_test.run_self_test(Hardware.from_device_type(name))


@pytest.mark.parametrize(("factor", "message"), [(float("nan"), "not a number"), (1.5, "differs from the CPU")])
def test_self_test_detects_wrong_results(monkeypatch, factor, message):
    forward = EventNetwork.forward

    def run_faulty_forward(network, *arguments):
        with network.dropout.register_forward_hook(lambda module, inputs, words: words * factor):
            return forward(network, *arguments)

    monkeypatch.setattr(EventNetwork, "forward", run_faulty_forward)
    with pytest.raises(DeviceError, match=message):
        self_test.run_self_test(FP32)


def test_training_runs_without_foreach_kernels_as_on_mps(monkeypatch):
    for name in ("_device_has_foreach_support", "_has_foreach_support"):
        monkeypatch.setattr(torch.nn.utils.clip_grad, name, lambda *_: False)
    steps = []
    options = TrainingOptions(ENCODER, steps=2, hardware=FP32)
    train_extractor(NEWS[:5], options=options, progress=lambda step, _: steps.append(step))
    assert steps == [1, 2]


@pytest.mark.parametrize(("name", "is_exclusive"), [("mps", True), ("cpu", False), ("cuda", False)])
def test_only_mps_excludes_other_threads(name, is_exclusive):
    entered = threading.Event()

    def enter_lock():
        with lock_device(torch.device(name)):
            entered.set()

    with ThreadPoolExecutor(1) as executor, lock_device(torch.device(name)):
        executor.submit(enter_lock)
        assert entered.wait(0.1 if is_exclusive else 10) != is_exclusive
    assert entered.is_set()
