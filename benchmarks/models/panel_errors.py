"""How forecasts of the public panels are scored."""

import numpy as np
import pandas as pd


def error(
    name: str, train: pd.DataFrame, test: pd.DataFrame, made: pd.DataFrame, season: int
) -> float:
    """MASE, over the series that were forecast and that vary; or RMSE for car parts."""
    both = test.merge(made, on=["id", "time"], validate="1:1")
    misses = (both["y"] - both["forecast"]).abs()
    if name == "carparts":
        return float(np.sqrt((misses**2).mean()))
    scales = train.groupby("id")["y"].diff(season).abs().groupby(train["id"]).mean()
    return float((misses.groupby(both["id"]).mean() / scales[scales > 0]).mean())
