"""The base class of the models whose own equation has a guessing rate."""

from dataclasses import dataclass, replace
from typing import Self

from catmodels.models.base import ChoiceModel
from catmodels.parameters import PROBABILITY, FitCircumstance, Setting, parameter


@dataclass(frozen=True, kw_only=True)
class GuessingModel(ChoiceModel):
    """A model with a guessing rate. While that is free a fit does not free `lapse`, which has the same effect."""

    guessing: Setting = parameter("g", "the probability of guessing", PROBABILITY, legal=(0, 1), sort_key=1)

    def configure_for_fit(self, *circumstances: FitCircumstance) -> Self:
        model = super().configure_for_fit(*circumstances)
        return replace(model, lapse=self.lapse) if self.is_free("guessing") else model
