"""Distributions of true parameter values.

A distribution is a function of a random generator, the design, and the values that have been drawn before it.
"""

import numpy as np

from calibration.choice_models import compute_quadratic_terms

BOUND_PROBABILITY = 0.15  # of a value that lies exactly on a bound, for the parameters that can


def create_uniform(low, high):
    return lambda rng, design, values: rng.uniform(low, high)


def create_log_uniform(low, high):
    return lambda rng, design, values: np.exp(rng.uniform(np.log(low), np.log(high)))


def create_choice(*options):
    return lambda rng, design, values: options[rng.integers(len(options))]


def add_bound_mass(distribution, bound):
    """Return `distribution` with the probability BOUND_PROBABILITY of the value `bound`."""
    return lambda rng, design, values: bound if rng.random() < BOUND_PROBABILITY else distribution(rng, design, values)


def draw_attention(rng, design, values):
    """Return Dirichlet(2) weights, of which one is set to 0 with the probability BOUND_PROBABILITY."""
    weights = rng.gamma(2, size=design.dimension_count)
    weights[rng.integers(len(weights))] *= rng.random() >= BOUND_PROBABILITY
    return weights / weights.sum()


def draw_bias(rng, design, values):
    probability = rng.uniform(0.05, 0.95)
    return np.array([1 - probability, probability])


def draw_dimension(rng, design, values):
    return int(rng.integers(design.dimension_count))


def draw_corner(rng, design, values):
    return int(rng.integers(2**design.dimension_count))


def draw_criteria(rng, design, values):
    """Return criteria that leave 50% to 80% of each dimension's range on the side of the corner."""
    is_above = values["corner"] >> np.arange(design.dimension_count)[::-1] & 1
    widths = rng.uniform(0.5, 0.8, design.dimension_count)
    return np.where(is_above, 1 - widths, widths)


def draw_exception_locations(rng, design, values):
    """Return, for each category, a point within 0.1 on each dimension of one of the best rule's exceptions."""
    is_exception = design.rules[0].classify_points(design.exemplars) != design.categories
    centers = np.concatenate([rng.choice(design.exemplars[is_exception & (design.categories == k)]) for k in (0, 1)])
    return centers + rng.uniform(-0.1, 0.1, len(centers))


def draw_reach(rng, design, values):
    return rng.uniform(0.1, 0.3) * design.dimension_count


def draw_linear_coefficients(rng, design, values):
    """Return the direction from the first category's mean to the second's, with normal error of SD 0.3."""
    direction = np.subtract(*(design.exemplars[design.categories == k].mean(axis=0) for k in (1, 0)))
    coefficients = direction / np.linalg.norm(direction) + rng.normal(0, 0.3, len(direction))
    return coefficients / np.linalg.norm(coefficients)


def draw_quadratic_coefficients(rng, design, values):
    """Return a linear bound's coefficients, preceded by second-order coefficients of SD 0.3, with unit length."""
    linear = draw_linear_coefficients(rng, design, values)
    count = len(linear)
    coefficients = np.append(rng.normal(0, 0.3, count * (count + 1) // 2), linear)
    if design.is_binary:  # x^2 = x, so only the sum of their coefficients is defined; it is divided equally
        coefficients[:count] = coefficients[-count:] = (coefficients[:count] + linear) / 2
    return coefficients / np.linalg.norm(coefficients)


def draw_offset(rng, design, values):
    """Return an offset at which the discriminant function's mean over the training items is within 0.05 of 0."""
    coefficients = values["coefficients"]
    terms = compute_quadratic_terms(design.exemplars)[:, -len(coefficients) :]  # the linear terms are the last
    return rng.uniform(-0.05, 0.05) - (terms @ coefficients).mean()
