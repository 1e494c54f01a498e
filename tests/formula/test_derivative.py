import numpy as np
import pytest
from support import close, eight, x, z

import leastwise as lw
from leastwise.data.columns import Batch
from leastwise.dataset.opening import open_dataset
from leastwise.dataset.options import NO_OPTIONS
from leastwise.formula.derivative import variable_derivative
from leastwise.formula.evaluate import Evaluator
from leastwise.formula.frame import Frame

AT = np.array([0.4, 1.3, 2.6, 3.1, 4.7, 6.2, 7.9, 11.0])


def evaluator_and_node(term, values):
    design = open_dataset(f"y ~ {term}", eight(), None, NO_OPTIONS, {}).design
    [node] = [*design.formula.variables.values(), *design.formula.offsets]
    return Evaluator(Frame(Batch({"x": values, "z": z}, 8)), design.state), node


def columns(term, values):
    evaluator, node = evaluator_and_node(term, values)
    return np.array(evaluator.columns(node))


@pytest.mark.parametrize(
    "term",
    [
        *("x", "z", "x^3", "x^-0.5", "I(z^x)", "I(x^x)", "I(-x * z / (1 + x) * x - z)", "offset(2 * x)"),
        *(f"{name}(x / 3)" for name in ("log", "log2", "log10", "log1p", "exp", "sqrt", "sin", "cos")),
        *("abs(x - 4)", "pmax(x, z, 3)", "pmin(x^2, 9)", "center(x)", "I(scale(log(x))^2)", "I(x * (z > 3))"),
        *("poly(x, 4)", "poly(sqrt(x), 3, raw=True)", "ns(x, 3)", "bs(log(x), 5)", "bs(x, 3, degree=1)"),
    ],
)
def test_equals_a_difference_quotient(term):
    step = 1e-6
    quotient = (columns(term, AT + step) - columns(term, AT - step)) / (2 * step)
    close(variable_derivative(*evaluator_and_node(term, AT), "x"), quotient, rtol=1e-7, atol=1e-8)


def test_a_kink_has_the_mean_of_its_slopes():
    close(variable_derivative(*evaluator_and_node("pmax(x - 3, 0)", x), "x"), [[0, 0, 0.5, 1, 1, 1, 1, 1]])


@pytest.mark.parametrize("term", ["C(x)", "cut(x, [0, 4, 9])", "I(z * (x > 3))"])
def test_steps_have_no_slope(term):
    with pytest.raises(lw.OptionError, match="steps"):
        variable_derivative(*evaluator_and_node(term, x), "x")


def test_an_infinite_slope_is_an_error():
    with pytest.raises(lw.DataError, match=r"no finite slope.*row 1"):
        variable_derivative(*evaluator_and_node("sqrt(x - 1)", x), "x")
