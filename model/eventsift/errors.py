"""User-facing exceptions. Each message gives the value, the cause and the remedy."""


class EventsiftError(Exception):
    """Base class of exceptions whose message is displayed without a traceback."""


class CorpusError(EventsiftError):
    """A corpus cannot be read, written or used for the requested operation."""


class EncoderError(EventsiftError):
    """An encoder cannot be loaded, or is incompatible with the texts."""


class DeviceError(EventsiftError):
    """A compute device is unknown or unavailable, or computes wrong results."""


class CheckpointError(EventsiftError):
    """A model directory is missing, corrupt or in a newer format."""


class TrainingError(EventsiftError):
    """Training produced no usable model."""


class StrategyError(EventsiftError):
    """A selection strategy is unknown, has an invalid option, or lacks a required input."""
