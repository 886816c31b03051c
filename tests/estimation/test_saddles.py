"""A conditional density that is symmetric in an eta has no slope at 0, where the search for its mode begins."""

import numpy as np
import pandas as pd
import pytest

import simest


@pytest.mark.parametrize("starts", [1, None])
def test_laplace_leaves_a_saddle_at_zero_for_the_mode_beside_it(starts):
    model = {"eta": {"u": {"var": 1}}, "epsilon": {"eps": {"var": 0.5}}, "theta": {"B": 1}, "observe": "B * u**2 + eps"}
    y = np.array([2.0, 3.5, 5.0])
    fit = simest.evaluate(model, pd.DataFrame({"ID": [1, 2, 3], "TIME": 0, "DV": y}), method="laplace", starts=starts)
    squared = y - 0.25  # the mode of 2 (y - u^2)^2 + u^2, where half its second derivative is 8 u^2
    assert fit.etas[:, 0] ** 2 == pytest.approx(squared, abs=1e-4)
    assert fit.ofv == pytest.approx((np.log(0.5) + 2 * 0.25**2 + squared + np.log(8 * squared)).sum(), abs=1e-4)
