"""The program of cross: a contraction of the prior, and the score of the terms that a train stands in for."""

from isaxc.analysis.approximate.cross import CrossPlan
from isaxc.backend.exact.writer import ContractionWriter
from isaxc.backend.model_functions import ModelFunctions
from isaxc.backend.printing.names import Inputs


class CrossWriter(ContractionWriter):
    template = "approximate/cross.py.j2"

    def __init__(self, plan: CrossPlan, inputs: Inputs) -> None:
        super().__init__(plan, inputs)
        self.fitted = ModelFunctions(plan.model, inputs, "first").score(plan.fitted, ())
        self.fitted_rules = any(term.hard for term in plan.fitted)
