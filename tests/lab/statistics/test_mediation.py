import csv
import json

import numpy as np
import pytest

from demur.judges.measure.intervals import NotEstimable
from demur.lab.statistics import mediation
from demur.lab.statistics.mediation import mediate

pytest.importorskip("statsmodels", reason="needs the lab extra")
pytestmark = [pytest.mark.extra, pytest.mark.filterwarnings("error")]


@pytest.fixture
def study(shared_data):
    def run(name, mediator, outcome, numeric, factors, **options):
        folder = shared_data / "stats"
        rows = list(csv.DictReader((folder / name).read_text().splitlines()))
        levels = [
            (factor, level) for factor in factors for level in sorted({row[factor] for row in rows})[1:]
        ]
        covariates = [
            [float(row[key]) for key in numeric] + [row[key] == level for key, level in levels]
            for row in rows
        ]
        columns = ([float(row[key]) for row in rows] for key in ("treat", mediator, outcome))
        known = json.loads((folder / "expected.json").read_text())["mediation"]
        return mediate(*columns, covariates=covariates, **options), next(
            k for k in known if k["data"] == name
        )

    return run


def test_the_linear_model_matches_the_jobs_study(study):
    factors = ["occp", "marital", "nonwhite", "educ", "income"]
    found, known = study("jobs.csv", "job_seek", "depress2", ["depress1", "econ_hard", "sex", "age"], factors)
    assert found.n == known["n"]
    for name, effect in {"acme": found.indirect, "ade": found.direct, "total": found.total}.items():
        assert effect.estimate == pytest.approx(known["recomputed_not_published"][name], abs=1e-6)
        assert effect.estimate == pytest.approx(known["published"][name], abs=0.003)
        # Both sides' ends come from 1,000 draws, and so vary by about 3% of the width.
        low, high = known["published"][f"{name}_ci95"]
        assert effect.monte_carlo == pytest.approx((low, high), abs=(high - low) / 10)


def test_the_probit_model_matches_the_framing_study(study):
    found, known = study(
        "framing.csv", "emo", "cong_mesg", ["age", "income"], ["educ", "gender"], binary=True
    )
    estimates = {"acme_average": found.indirect, "ade_average": found.direct, "total": found.total}
    for name, effect in estimates.items():
        assert effect.estimate == pytest.approx(known["recomputed_not_published"][name], abs=5e-4)
        assert all(
            effect.estimate == pytest.approx(run[name], abs=0.01) for run in known["published"].values()
        )
    bootstrap = pytest.approx(known["published"]["bootstrap"]["acme_ci95"], abs=0.01)
    assert found.indirect.bootstrap == bootstrap
    assert found.indirect.monte_carlo == bootstrap
    # These ends come from only 100 draws, which gives each a standard error of about 0.008.
    rough = known["published"]["quasi_bayesian"]["acme_ci95"]
    assert found.indirect.monte_carlo == pytest.approx(rough, abs=0.021)


def planted(seed, *, to_mediator, to_outcome, models=40, each=25):
    """The treatment belongs to the cluster, as capability does to a model, and each cluster has quirks."""
    random = np.random.default_rng(seed)
    clusters = np.repeat(np.arange(models), each)

    def noise():
        return 0.4 * random.normal(size=models)[clusters] + random.normal(size=len(clusters))

    treatment = random.normal(size=models)[clusters]
    mediator = to_mediator * treatment + noise()
    return treatment, mediator, 0.2 * treatment + to_outcome * mediator + noise(), clusters


def covers(interval, value):
    return interval[0] <= value <= interval[1]


@pytest.mark.parametrize("binary", [False, True])
def test_a_planted_effect_is_recovered(binary):
    treatment, mediator, outcome, clusters = planted(1, to_mediator=1.0, to_outcome=0.6)
    found = mediate(treatment, mediator, outcome > 0 if binary else outcome, clusters=clusters, binary=binary)
    assert min(found.indirect.monte_carlo + found.indirect.bootstrap) > 0
    assert covers(found.share.monte_carlo, 0.75)
    assert covers(found.share.bootstrap, 0.75)
    assert found.share.estimate == pytest.approx(0.75, abs=0.12)
    assert found.indirect.estimate + found.direct.estimate == pytest.approx(found.total.estimate)
    assert binary or covers(found.indirect.monte_carlo, 0.6 * treatment.std())


@pytest.mark.parametrize("binary", [False, True])
def test_a_planted_null_is_recovered_nearly_every_time(binary, monkeypatch):
    monkeypatch.setattr(mediation, "_DRAWS", 100)
    runs = []
    for seed in range(20):
        treatment, mediator, outcome, _ = planted(seed, to_mediator=1.0, to_outcome=0, models=200, each=1)
        runs.append(mediate(treatment, mediator, outcome > 0 if binary else outcome, binary=binary).indirect)
    assert sum(covers(run.monte_carlo, 0) for run in runs) >= 17
    assert sum(covers(run.bootstrap, 0) for run in runs) >= 17
    assert np.mean([run.estimate for run in runs]) == pytest.approx(0, abs=0.03)


def test_a_null_among_few_clusters_is_rarely_called_an_effect_unless_they_are_ignored(monkeypatch):
    monkeypatch.setattr(mediation, "_DRAWS", 100)
    alarms = {"clustered": 0, "ignored": 0}
    for seed in range(40):
        *columns, clusters = planted(seed, to_mediator=0, to_outcome=0.6, models=10, each=40)
        alarms["clustered"] += not covers(mediate(*columns, clusters=clusters).indirect.monte_carlo, 0)
        alarms["ignored"] += not covers(mediate(*columns).indirect.monte_carlo, 0)
    assert alarms["clustered"] <= 6 < 12 <= alarms["ignored"]


def test_the_seed_fixes_the_intervals_and_units_do_not_matter():
    treatment, mediator, outcome, clusters = planted(2, to_mediator=1, to_outcome=1, models=6, each=5)
    found = mediate(treatment, mediator, outcome, clusters=clusters)
    rescaled = mediate(
        treatment * 1e6 + 70, mediator / 1e6, outcome, clusters=[f"model {n}" for n in clusters]
    )
    assert found == mediate(treatment, mediator, outcome, clusters=clusters)
    assert rescaled.indirect.bootstrap == pytest.approx(found.indirect.bootstrap)
    assert "With 6 clusters" in found.cautions[0]


T, M, Y, CLUSTERS = planted(3, to_mediator=1, to_outcome=1, models=8, each=10)


@pytest.mark.parametrize(
    ("columns", "options", "reason"),
    [
        (([], [], []), {}, "at least 5 clusters"),
        ((T, M, Y), {"clusters": CLUSTERS % 4}, "at least 5 clusters"),
        ((CLUSTERS == 0, M, Y), {"clusters": CLUSTERS}, "only one cluster"),
        ((T, M, Y * 0), {"binary": True}, "outcome never varies"),
        ((T, M * 0, Y), {}, "mediator never varies"),
        ((T * 0 + 0.1, M, Y), {}, "treatment never varies"),
        ((T, 2 * T + 1, Y), {}, "follows from the others"),
        ((T, M, Y), {"covariates": T}, "follows from the others"),
        ((T, M, M > 0), {"binary": True}, "separate"),
        ((T > 0, M, (T > 0) & (Y > 1)), {"binary": True}, "separate"),
        ((T, M, np.append(Y[1:], np.nan)), {}, "finite"),
        ((Y[:5], M[:5], Y[5:10]), {"covariates": M[5:15].reshape(5, 2)}, "no more cases"),
    ],
)
def test_degenerate_input_cannot_be_estimated(columns, options, reason):
    found = mediate(*columns, **options)
    assert isinstance(found, NotEstimable)
    assert str(found).startswith("cannot be estimated")
    assert reason in found.reason


def test_the_bootstrap_is_withheld_when_it_rests_on_one_cluster():
    found = mediate(T, M, Y, covariates=CLUSTERS == 0, clusters=CLUSTERS)
    assert found.indirect.bootstrap is None
    assert any("could not be fitted" in caution for caution in found.cautions)
