import numpy as np
import pytest
from scipy import stats

from warpseg.metrics.intervals import interval, reach


def test_many_patients_give_scipys_bootstrap():
    values = np.random.default_rng(0).beta(8, 2, 300)
    theirs = stats.bootstrap([values], np.mean, method="percentile", rng=1).confidence_interval
    assert interval(values[:, None], np.arange(300)) == pytest.approx(tuple(theirs), abs=1e-3)


@pytest.mark.parametrize(("patients", "least"), [(10, 0.92), (30, 0.93)])
def test_it_covers_the_true_mean_though_a_patients_cases_are_alike(patients, least):
    random, names = np.random.default_rng(0), np.repeat(np.arange(patients), 4)
    samples = (random.normal(size=(patients, 1))[names] + random.normal(0, 0.3, (len(names), 2)) for _ in range(400))
    covered = np.mean([low < 0 < high for low, high in (interval(values, names) for values in samples)])
    assert least <= covered <= 0.98


def test_missing_figures_are_left_out():
    values = np.array([[0.5, np.nan], [0.5, np.nan], [np.nan, np.nan]])
    assert interval(values, np.arange(3)) == (0.5, 0.5)
    assert np.isnan(interval(values, np.array([0, 0, 1]))).all()


@pytest.mark.parametrize(("by_seed", "by_patient"), [(1, 1), (1, 0), (0, 1), (0, 0), (0.2, 0.3)])
def test_intervals_over_seeds_and_patients_cover_the_true_mean(by_seed, by_patient):
    random = np.random.default_rng(0)
    seeds, patients, noise = (random.normal(size=(2000, *shape)) for shape in ((3, 1), (1, 20), (3, 20)))
    covered = [abs(values.mean()) < reach(values) for values in by_seed * seeds + by_patient * patients + noise]
    assert 0.92 < np.mean(covered) < 0.995
