"""Other tools' notation is refused with ours."""

import re

import pytest
from support import eight

import leastwise as lw


@pytest.mark.parametrize(
    ("formula", "advice"),
    [
        ("y ~ i.g + x", "write C(g)"),
        ("y ~ L.x", "write lag(x)"),
        ("y ~ g##c.x", "a * b"),
        ("y ~ i.g#c.x", "a:b"),
        ("y ~ g + (x = z)", "endogenous ~ instruments"),
        ("y ~ g + [x ~ z]", "endogenous ~ instruments"),
        ("y ~ i(g, ref='a')", "C(time, ref=-1)"),
        ("ln(y) ~ x", "log(x)"),
        ("y ~ x.shift(1)", "lag(x)"),
        ("y ~ part#2", "backticks"),
    ],
)
def test_the_error_translates(formula, advice):
    with pytest.raises(lw.LeastwiseError, match=re.escape(advice)):
        lw.fit(formula, eight())
