"""Which of the scans without labels may join training."""

from warpseg.datasets.signatures import are_copies
from warpseg.datasets.survey import Frame
from warpseg.volumes.find import name_key
from warpseg.volumes.intensity import is_among


def _copy(frame: Frame, others: list[Frame], which: str) -> str | None:
    same = (other.case.name for other in others if are_copies(frame.fingerprint, other.fingerprint))
    return next((f"is the same scan as {name}, which is {which}" for name in same), None)


def leak(frame: Frame, scored: list[Frame]) -> str | None:
    """How training on it would flatter the score of one of those frames."""
    same = (other.case.name for other in scored if name_key(other.case.patient) == name_key(frame.case.patient))
    reasons = (f"is of the same patient as {name}, which is held out" for name in same)
    return _copy(frame, scored, "held out") or next(reasons, None)


def sort_out(frames: list[Frame], train: list[Frame], scored: list[Frame]) -> tuple[list[Frame], dict[str, str]]:
    """Those that join, and for each other case the reason. `scored` are the frames that validate or test the model."""
    names = {name_key(frame.case.name) for frame in scored + train}
    known = [set(channel) for channel in zip(*(frame.modalities for frame in train), strict=True)]

    def objection(frame: Frame) -> str | None:
        if reason := leak(frame, scored) or _copy(frame, train, "labelled"):
            return reason
        if frame.signature.size:  # a training case without its labels, which the split has placed
            return None
        if name_key(frame.case.name) in names:
            return "is named like a labelled case. Rename it if it is another patient's"
        if frame.case.side in ("val", "test"):
            return f"is listed in the split '{frame.case.side}'"
        if not all(map(is_among, frame.modalities, known)):
            return f"looks like {' + '.join(frame.modalities)}, unlike the labelled scans"
        return None

    left_out = {frame.case: reason for frame in frames if (reason := objection(frame))}
    return [f for f in frames if f.case not in left_out], {case.name: reason for case, reason in left_out.items()}
