"""Panels whose true means are known, for the tests of the forecasters."""

import numpy as np
import pandas as pd


def weekly(days):
    return 10 * np.sin(days * 2 * np.pi / 7)


def shops(count=4, periods=140, frequency="D", promotions=False, seed=0):
    """Stacked shops of different sizes. ``best`` is the mean, which no model is given."""
    rng, parts = np.random.default_rng(seed), []
    times = pd.date_range("2023-01-02", periods=periods, freq=frequency)
    for shop in range(count):
        part = pd.DataFrame({"shop": f"shop {shop}", "day": times})
        part["best"] = (shop + 1) * (100 + weekly(np.arange(periods) + shop))
        if promotions:
            part["promo"] = rng.random(periods) < 0.1
            part["best"] += 300 * part["promo"]
        parts.append(part.assign(y=part["best"] + (shop + 1) * rng.normal(size=periods)))
    table = pd.concat(parts, ignore_index=True)
    return table.drop(columns="best"), table["best"].to_numpy()


def split(table, horizon, time="day"):
    is_test = table[time] >= np.unique(table[time])[-horizon]
    return table[~is_test], table[is_test]


def mase(train, test, made, season):
    both = test.merge(made, on=["id", "time"], validate="1:1")
    assert len(both) == len(test)
    scales = train.groupby("id")["y"].diff(season).abs().groupby(train["id"]).mean()
    errors = (both["y"] - both["forecast"]).abs().groupby(both["id"]).mean()
    return (errors / scales[scales > 0]).mean()
