"""Fit any of the peers' equations by SciPy's L-BFGS-B from several starts. Nothing here imports catmodels."""

import numpy as np

START_COUNT = 8
SIMPLEX_PARAMETERS = {"attention", "exemplar_attention", "shares", "weights", "bias"}
PROBABILITY_PARAMETERS = {"focus", "guessing", "reliance"}
SIGNED_PARAMETERS = {"criteria", "coefficients", "offset"}
CONVEX_MODELS = {"linear", "quadratic", "unidimensional", "guess", "prototype-additive"}


class ParameterVector:
    """A model's parameters as one vector with box bounds. `shapes` has each one's shape."""

    def __init__(self, model_name, shapes):
        self.shapes = shapes
        self.slices = {}
        self.kinds = []
        self.start_count = 1 if model_name in CONVEX_MODELS else START_COUNT
        for name, shape in shapes.items():
            is_signed = name in SIGNED_PARAMETERS or (name, model_name) == ("criterion", "unidimensional")
            if name in SIMPLEX_PARAMETERS:
                kind = "simplex"
            elif name in PROBABILITY_PARAMETERS:
                kind = "probability"
            else:
                kind = "signed" if is_signed else "log"
            self.slices[name] = slice(len(self.kinds), len(self.kinds) + int(np.prod(shape))), kind
            self.kinds += [kind] * int(np.prod(shape))
        limits = {"simplex": (1e-9, 1), "probability": (1e-9, 1 - 1e-9), "signed": (-1e3, 1e3), "log": (-4.5, 2.99)}
        self.bounds = [limits[kind] for kind in self.kinds]

    def unpack_point(self, xp, point):
        """Return the parameter values by name. Leading axes of `point` are a batch."""
        values = {}
        for name, (parameter_slice, kind) in self.slices.items():
            value = point[..., parameter_slice]
            if kind == "log":
                value = xp.exp(value)
            elif kind == "simplex":
                value = value / value.sum(-1, keepdims=True)
            values[name] = value.reshape((*point.shape[:-1], *self.shapes[name]))
        return values

    def compute_loss(self, xp, predict, point, counts):
        """Return -ln L of `counts` at `point`."""
        return -(counts * xp.log(predict(**self.unpack_point(xp, point)) + 1e-200)).sum(axis=(-2, -1))

    def create_finite_difference_objective(self, predict):
        """Return a function that computes the loss and its forward-difference gradient in one batch."""
        steps = np.vstack([np.zeros(len(self.kinds)), 1e-7 * np.eye(len(self.kinds))])

        def evaluate_point(point, counts):
            with np.errstate(all="ignore"):
                losses = np.nan_to_num(self.compute_loss(np, predict, point + steps, counts), nan=1e30)
            return losses[0], (losses[1:] - losses[0]) / 1e-7

        return evaluate_point

    def minimize_loss(self, evaluate_point, counts):
        """Return the lowest loss over the starts. `evaluate_point` returns the loss and its gradient."""
        from scipy.optimize import minimize

        points = np.random.default_rng(0).uniform(0.05, 0.95, (self.start_count, len(self.kinds)))
        points = np.where(np.equal(self.kinds, "log"), 3 * points - 1, points)
        return min(
            minimize(evaluate_point, point, (counts,), "L-BFGS-B", jac=True, bounds=self.bounds).fun for point in points
        )
