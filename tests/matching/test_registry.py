import numpy as np
import pytest

import gemdb
from gemdb.matching import registry
from gemdb.matching.names import find_measure
from gemdb.matching.vocabulary import describe

ROWS = [[1, 2], [3, 4], [0, 0, 6]]


@pytest.fixture(autouse=True)
def forget_what_is_registered():
    tables = registry.TRANSFORMS, registry.COMPARISONS, registry.MEASURES
    before = [dict(table) for table in tables]
    yield
    for table, entries in zip(tables, before, strict=True):
        table.clear()
        table.update(entries)
    find_measure.cache_clear()


def measured(name):
    return gemdb.Collection(ROWS).candidates([1, 1]).measure(name).tolist()


def test_a_users_components_combine_with_the_others_by_name():
    @gemdb.transform("power_sum")
    def power_sum(series, power=2):
        """Sum of powers."""
        return (series**power).sum(axis=1)

    gemdb.transform("flip", gives="series")(lambda series: series[:, ::-1])
    gemdb.comparison("starts")(lambda query, series: series[:, 0] - query[:, 0])
    gemdb.measure("longest")(lambda candidates: -candidates.feature("ts_len"))
    assert measured("ts_power_sum") == [-3, -23, -34]
    assert measured("ts_power_sum1_ratio_rev") == [0.5, 2.5, 2]
    assert measured("ts_flip_starts") == [1, 3, 5]
    assert "sum of powers (3)" in describe("ts_power_sum3")
    pipeline = gemdb.parse_pipeline("e,longest,-2\nrank,ts_flip_starts_rev,1")
    assert [m.label for m in gemdb.Collection(ROWS).search([1, 1], pipeline=pipeline)] == [1, 0]


def test_a_feature_is_computed_once_for_all_candidates_and_queries():
    calls = []

    @gemdb.transform("total")
    def total(series):
        calls.append(series.shape)
        return series.sum(axis=1)

    collection = gemdb.Collection(np.arange(40).reshape(10, 4))
    pipeline = gemdb.parse_pipeline("le,ts_total_rev,90\nrank,ts_total_ratio,3")
    for query in ([1, 2], [3, 4]):
        collection.search(query, pipeline=pipeline)
    assert calls == [(1, 2), (10, 4), (1, 2)]


def test_a_group_runs_once_and_follows_the_survivors():
    calls = []

    @registry.measures({"once": "", "twice": ""})
    def group(candidates):
        calls.append(len(candidates))
        return candidates.label[:, None] * [1, 2]

    pipeline = gemdb.parse_pipeline("le,ts_avg_rev,9\nge,once,1\nle,ts_len,0\nrank,twice,5")
    assert pipeline.run(gemdb.Collection(ROWS).candidates([1])).scores.tolist() == [-2, -4]
    assert calls == [3]


def test_registering_again_replaces_ones_own_but_never_gemdbs():
    for value in (1, 2):
        gemdb.measure("mine")(lambda candidates, value=value: [value] * len(candidates))
        assert measured("mine") == [value] * 3
    with pytest.raises(gemdb.InputError, match="has its own 'AVG'"):
        gemdb.transform("AVG")(lambda series: series[:, 0])


def test_a_function_of_the_wrong_shape_is_named():
    gemdb.transform("same")(lambda series: series)
    gemdb.transform("flat", gives="series")(lambda series: series[:, 0])
    with pytest.raises(gemdb.InputError, match='same must return a number.*gives="series"'):
        measured("ts_same")
    with pytest.raises(gemdb.InputError, match="flat must return series"):
        measured("ts_flat")
    with pytest.raises(gemdb.InputError, match="give a name"):
        gemdb.transform(len)
