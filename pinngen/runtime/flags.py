"""The options of `train` and `predict`, for a solver's command line and for pinngen's."""

from typing import NamedTuple


class Flag(NamedTuple):
    name: str
    kind: type  # bool for a switch
    help: str


TRAIN_FLAGS = (
    Flag("--tolerance", float, "The relative L2 error wanted (default: 1e-6)."),
    Flag("--max-seconds", float, "Stop training after this long and keep the best model."),
    Flag("--seed", int, "The same seed gives the same result (default: 0)."),
    Flag("--device", str, "A torch device, such as cuda (default: cpu)."),
    Flag("--overwrite", bool, "Replace an earlier run, or write into a folder that is in use."),
    Flag("--resume", bool, "Not supported yet."),
)
PREDICT_FLAGS = (Flag("--extrapolate", bool, "Accept points outside the domain."),)
