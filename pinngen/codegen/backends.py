"""How each back end spells functions. The printer is the same for all."""

from collections.abc import Mapping
from dataclasses import dataclass

SAME_EVERYWHERE = (
    *("exp", "log", "sqrt", "erf", "erfc", "atan2"),
    *("sin", "cos", "tan", "asin", "acos", "atan"),
    *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
)


@dataclass(frozen=True)
class Backend:
    functions: Mapping[str, str]  # by SymPy's name; `{}` stands for each argument in turn
    on_tensors: bool  # if so, functions refuse plain numbers, and both sides of a choice are run


TORCH = Backend(
    functions={name: f"torch.{name}({{}})" for name in SAME_EVERYWHERE}
    | {
        "atan2": "torch.atan2({}, {})",
        "Abs": "torch.abs({})",
        "sign": "torch.sign({})",
        "floor": "torch.floor({})",
        "ceiling": "torch.ceil({})",
        "Mod": "torch.remainder({}, {})",
        "Min": "torch.minimum({}, {})",
        "Max": "torch.maximum({}, {})",
    },
    on_tensors=True,
)

# Plain Python on floats, which Numba compiles as it stands.
SCALAR = Backend(
    functions={name: f"math.{name}({{}})" for name in SAME_EVERYWHERE}
    | {
        "atan2": "math.atan2({}, {})",
        "Abs": "abs({})",
        "sign": "float(np.sign({}))",
        "floor": "float(np.floor({}))",
        "ceiling": "float(np.ceil({}))",
        "Mod": "float(np.mod({}, {}))",
        "Min": "min({}, {})",
        "Max": "max({}, {})",
    },
    on_tensors=False,
)
