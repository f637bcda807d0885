import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import json as encoded

from demur.judges.measure.intervals import NotEstimable
from demur.lab.statistics.association import cohen_kappa, spearman

pytest.importorskip("statsmodels", reason="needs the lab extra")
pytestmark = [pytest.mark.extra, pytest.mark.filterwarnings("error")]


@pytest.fixture
def expected(shared_data):
    return json.loads((shared_data / "stats" / "expected.json").read_text())


def test_spearman_matches_the_published_values(expected):
    plain, tied = expected["spearman"]
    found = spearman(plain["x"], plain["y"])
    assert {"rho": found.rho, "t": found.t, "p_one_sided_less": found.p / 2} == pytest.approx(
        plain["published"]
    )
    found = spearman(tied["x"], tied["y"])
    assert {"rho": found.rho, "p_two_sided": found.p} == pytest.approx(tied["published"])


def test_kappa_matches_the_published_values(expected):
    table, raters = expected["cohen_kappa"]
    cells = [
        (a, b) for a, row in enumerate(table["table"]) for b, count in enumerate(row) for _ in range(count)
    ]
    a, b = zip(*cells, strict=True)
    plain, weighted = cohen_kappa(a, b), cohen_kappa(a, b, linear=True)
    assert table["published"] == {
        "kappa": round(plain.kappa, 4),
        "ase": round(plain.standard_error, 4),
        "ci95": [round(end, 4) for end in plain.interval],
        "linear_weighted_kappa": round(weighted.kappa, 4),
        "linear_weighted_ase": round(weighted.standard_error, 4),
    }
    found = cohen_kappa(raters["a"], raters["b"])
    assert found.kappa == pytest.approx(raters["published"]["kappa"])


def test_a_perfect_order_of_four_is_no_proof():
    found = spearman([1, 2, 3, 4], [10, 20, 40, 80])
    assert (found.rho, found.interval, found.exact_p) == (1, None, pytest.approx(2 / 24))


def test_the_interval_of_a_correlation_narrows_with_more_pairs():
    x, y = [1, 2, 3, 4, 5, 6, 7, 8], [2, 1, 4, 3, 8, 5, 6, 7]
    few, many = spearman(x, y), spearman(x * 10, y * 10)
    assert few.interval[0] < many.interval[0] < few.rho < many.interval[1] < few.interval[1]


def test_an_unused_grade_still_counts_as_distance():
    a, b = [0, 1, 4, 4, 0], [1, 0, 4, 4, 0]
    assert cohen_kappa(a, b, linear=True, categories=range(5)).kappa > cohen_kappa(a, b, linear=True).kappa


@pytest.mark.parametrize(
    ("statistic", "a", "b", "reason"),
    [
        (spearman, [1, 2, 3], [1, 2, 3], "at least 4"),
        (spearman, [1, 2, 3, 4], [5, 5, 5, 5], "never varies"),
        (spearman, [1, 2, 3, 4], [5, 6, 7, float("nan")], "finite"),
        (cohen_kappa, [], [], "second label"),
        (cohen_kappa, "aab", "aaa", "second label"),
        (cohen_kappa, "abab", "cddc", "do not overlap"),
    ],
)
def test_degenerate_input_cannot_be_estimated(statistic, a, b, reason):
    found = statistic(a, b)
    assert isinstance(found, NotEstimable)
    assert reason in str(found)


@pytest.mark.filterwarnings("error")
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), max_size=12), st.booleans())
def test_kappa_is_always_a_number_or_a_reason(pairs, linear):
    assert b"null" not in encoded.encode(
        cohen_kappa([a for a, _ in pairs], [b for _, b in pairs], linear=linear)
    )
