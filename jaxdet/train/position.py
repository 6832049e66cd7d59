"""How far a run has come."""

from dataclasses import dataclass


@dataclass
class Position:
    """With the seed, `samples` is all the state that loading and augmentation have."""

    step: int = 0
    samples: int = 0
    seconds: float = 0.0
    validated_step: int = 0
    best_step: int = 0
    best_ap: float = -1.0
    validations_since_best: int = 0

    def count_validation(self, ap: float) -> bool:
        """Whether this step's model is now the best. Of equals the later is kept, but patience wears on."""
        self.validated_step = self.step
        self.validations_since_best = 0 if ap > self.best_ap else self.validations_since_best + 1
        if ap >= self.best_ap:
            self.best_step, self.best_ap = self.step, ap
        return self.best_step == self.step

    def without_validations(self) -> "Position":
        return Position(self.step, self.samples, self.seconds)
