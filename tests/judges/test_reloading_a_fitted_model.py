from contextlib import closing

from demur.files.watching import Watcher
from demur.gate.builder import build
from demur.gate.promoted import Promoted
from demur.settings import load_settings
from tests.judges.test_fitted_models import STARK, alert, fit, network  # noqa: F401


def test_a_model_that_is_fitted_again_is_reloaded(network, fit, tmp_path):  # noqa: F811
    def chance_of_passing():
        [opinion] = gate.pipeline.assess([gate.pipeline.reader.case(alert("new table list"))])[
            0
        ].inputs.evaluations
        return opinion.p_pass

    fit(verbs=STARK)
    with closing(build(load_settings(decision=f"fitted:{tmp_path / 'model'}"))) as first:
        gate = Promoted(first, watcher := Watcher())
        assert chance_of_passing() > 0.8
        fit(verbs={"safe": "show", "unsafe": "list"})
        watcher.ask()
        gate.refresh()
        assert chance_of_passing() < 0.5
        assert gate.pipeline.configuration.judges != first.configuration.judges
        assert gate.pipeline.models.budget is first.models.budget
