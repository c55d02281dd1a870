import numpy as np
import pytest

from warpseg.metrics.calibration import calibration_error


def test_a_hand_worked_case():
    confidence, right = np.array([0.55, 0.55, 0.9, 1.0, 1.0]), np.array([True, True, True, False, True])
    assert calibration_error(confidence, right) == pytest.approx(2 / 5 * 0.45 + 3 / 5 * (2.9 - 2) / 3)


def test_a_confidence_that_is_the_chance_of_being_right_has_no_error():
    random = np.random.default_rng(0)
    confidence = random.uniform(0.5, 1, 100_000)
    assert calibration_error(confidence, random.random(len(confidence)) < confidence) < 0.005
