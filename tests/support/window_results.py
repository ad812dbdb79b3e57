"""A made-up result of the benchmark's family `windows`, which passes every check."""

from validation.calibration.response_surface import DEMANDS
from validation.calibration.window_processes import Verdict
from validation.calibration.windows import Widened, WindowResult

AFTER = {"window": Verdict(0.8, 0.9), "balanced": Verdict(0.6, 0.9), "random": Verdict(0.7, 0.9)}
RIVALS = (Verdict(0.9, 0.5),) + (Verdict(0.4, 0.9),) * (len(DEMANDS) - 1)
GOOD_WINDOW = WindowResult(0, "additive", 2, 1, Verdict(0.6, 0.9), RIVALS, Widened(AFTER, 2, 1))
