import pytest

import pinngen

HEAT = {
    "name": "heat",
    "domain": {"x": [0, 1], "t": [0, 2]},
    "unknowns": "u(x, t)",
    "equations": "u_t = u_xx/pi^2",
    "conditions": ["u(x, 0) = sin(pi*x)", "u = 0 on boundary"],
    "exact": {"u": "exp(-t)*sin(pi*x)"},
    "outputs": {"flux": "-u_x"},
}


@pytest.fixture(scope="session")
def heat():
    return pinngen.solve(HEAT, tolerance=1e-9)
