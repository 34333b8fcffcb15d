"""Requests from users: marker files that the server creates and the worker removes."""

from pathlib import Path

from eventsift.utils.atomic_write import write_file_atomically

RESUME_QUEUE, ACCEPT_UNREVIEWED = "resume-requested", "accept-requested"


class PendingRequests:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._training, self._claimed_training = directory / "train-requested", directory / "train-taken"
        self._rollback, self._audit = directory / "roll-back-requested", directory / "audit-requested"

    def request_training(self) -> None:
        self._training.touch()

    def has_unclaimed_training(self) -> bool:
        return self._training.exists()

    def claim_training(self) -> bool:
        """Claim the request, so that a later one causes another round. Return whether there is a claim.

        A claim survives a crash.
        """
        if self._training.exists():
            self._training.replace(self._claimed_training)
        return self._claimed_training.exists()

    def complete_training(self) -> bool:
        """Remove the claim, and return whether there was one."""
        was_claimed = self._claimed_training.exists()
        self._claimed_training.unlink(missing_ok=True)
        return was_claimed

    def request_rollback(self, round_number: int) -> None:
        with write_file_atomically(self._rollback) as stream:
            stream.write(str(round_number))

    def get_rollback_round(self) -> int | None:
        return int(self._rollback.read_text()) if self._rollback.exists() else None

    def complete_rollback(self, round_number: int) -> None:
        """Remove the request, unless it now names another round than `round_number`."""
        if self.get_rollback_round() == round_number:
            self._rollback.unlink()

    def request_audit(self) -> None:
        self._audit.touch()

    def has_audit(self) -> bool:
        return self._audit.exists()

    def clear_audit(self) -> None:
        self._audit.unlink(missing_ok=True)

    def request_action(self, action: str) -> None:
        """`action` is RESUME_QUEUE or ACCEPT_UNREVIEWED."""
        (self._directory / action).touch()

    def has_action(self, action: str) -> bool:
        return (self._directory / action).exists()

    def complete_action(self, action: str) -> None:
        (self._directory / action).unlink(missing_ok=True)
