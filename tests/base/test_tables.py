"""The constructors and docs/limits.md agree with the tables of parameters and conflicts."""

import pickle

import numpy as np
import pytest
from helpers import ROOT, linear_data

import kforward as kf
from kforward._base.conflicts import CONFLICTS, Ability
from kforward._base.errors import InputError, Setting
from kforward._base.parameters import FAMILIES, Role

LIMITS = (ROOT / "docs" / "limits.md").read_text("utf-8")
ESTIMATORS = [getattr(kf, name) for name in kf.__all__ if name[0].isupper()]


def markdown(header, rows):
    lines = ["| " + " | ".join(cells) + " |" for cells in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]]) + "\n\n"


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_a_constructor_takes_exactly_the_parameters_of_its_parts(kind):
    model = kind(1) if kind.__name__ == "Forecaster" else kind()  # Its horizon has no default.
    assert model.get_params() == {each.name: each.default for each in kind._parts.parameters}


def test_the_manual_shows_what_cannot_be_combined():
    table = markdown(
        ["with", *(ability.value for ability in Ability)],
        [[c.title, *("no" if a in c.prevents else "yes" for a in Ability)] for c in CONFLICTS],
    )
    assert table in LIMITS, f"docs/limits.md should have:\n{table}"


def test_the_manual_shows_what_may_change_mid_stream():
    free = (Role.ADJUSTABLE, Role.PER_CALL)
    names = {f: [f"`{p.name}`" for p in table if p.role in free] for f, table in FAMILIES.items()}
    table = markdown(
        ["estimators", "may change"], [[f, ", ".join(each)] for f, each in names.items() if each]
    )
    assert table in LIMITS, f"docs/limits.md should have:\n{table}"


def failure(model, X, y):
    with pytest.raises(InputError) as caught:
        model.fit(X, y)
    return pickle.loads(pickle.dumps(caught.value))  # As it would come from a worker.


def test_errors_carry_their_facts_as_fields():
    X, y = linear_data()
    assert failure(kf.ForwardRegressor(k=-1), X, y).parameter == "k"
    clash = failure(kf.ForwardRegressor(k="bayes", forgetting_factor=0.9), X, y)
    assert [part for part in clash.parts if isinstance(part, Setting)] == [
        *(Setting("forgetting_factor", 0.9), Setting("k", "bayes"), Setting("k", "auto"))
    ]
    ill = failure(
        kf.ForwardRegressor(fit_intercept=False, solver="woodbury"), 1e12 + 1e6 * X[:, [0, 0]], y
    )
    assert isinstance(ill, np.linalg.LinAlgError)
    assert ill.parts[0] == Setting("solver", "woodbury")
    X[7, 2] = np.nan
    gap = failure(kf.ForwardRegressor(), X, y)
    assert (gap.row, gap.column) == (7, 2)
