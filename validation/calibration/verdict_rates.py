"""How often `validate-model` passes: it should seldom on pure noise, and nearly always on a clear signal."""

from dataclasses import dataclass

from validation.calibration import effects, nulls
from validation.calibration.generated import Shape
from validation.calibration.log_families import Family, shapes_of
from validation.model_checks import ModelValidation

VALIDATION = "validation"  # The name that selects both families.
NO_SIGNAL = Family(
    "validation on noise", nulls.pure_noise, shapes_of((10, 3), (20, 3), (30, 8), (60, 6)), 100
)
SIGNAL = Family("validation on a signal", effects.plain, shapes_of((30, 3), (40, 4), (60, 8), (100, 6)), 100)
VALIDATED = (NO_SIGNAL, SIGNAL)


@dataclass(frozen=True)
class VerdictMark:
    family: str
    index: int
    shape: Shape
    passed: bool
    r2: float
    coverage: float


def mark_verdict(family: Family, index: int, verdict: ModelValidation) -> VerdictMark:
    return VerdictMark(family.name, index, family.shape(index), verdict.passed, verdict.r2, verdict.coverage)
