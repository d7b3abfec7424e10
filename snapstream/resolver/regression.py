"""Logistic regression with weights of 0 or more, drawn towards a prior."""

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls
from scipy.special import expit


def fit_logistic(
    features: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    *,
    prior: np.ndarray,
    strength: float | np.ndarray,
    start: np.ndarray | None = None,
    offsets: np.ndarray | float = 0,
    steps: int = 15,
) -> np.ndarray:
    """By Newton's method, each step a non-negative least squares problem. Targets may lie between 0 and 1."""
    strengths = np.broadcast_to(strength, prior.shape)

    def evaluate(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        scores = features @ coefficients.astype(np.float32) + offsets
        softplus = np.maximum(scores, 0) + np.log1p(np.exp(-np.abs(scores)))
        return weights @ (softplus - targets * scores) + strengths @ (coefficients - prior) ** 2 / 2, scores

    current = prior if start is None else start
    loss, scores = evaluate(current)
    for _ in range(steps):
        fitted = expit(scores)
        curvature = weights * fitted * (1 - fitted)
        # Examples that are far from the boundary hardly bend the loss, and are most of them.
        near = curvature > 1e-4 * curvature.max(initial=0)
        scaled = features[near] * np.sqrt(curvature[near], dtype=np.float32)[:, None]
        hessian = (scaled.T @ scaled).astype(float)
        hessian += np.diag(strengths + 1e-4 * hessian.diagonal())
        gradient = (weights * (targets - fitted)).astype(np.float32) @ features - strengths * (
            current - prior
        )
        root = cholesky(hessian)
        goal = root @ current + solve_triangular(root, gradient, trans="T")
        step = nnls(root, goal, maxiter=100 * len(prior))[0] - current
        for _ in range(12):
            new_loss, new_scores = evaluate(current + step)
            if new_loss <= loss:
                break
            step /= 2
        else:
            break
        current, gain, loss, scores = current + step, loss - new_loss, new_loss, new_scores
        if gain < 2e-3 * loss:
            break
    return current


def sample_by(interest: np.ndarray, count: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """About `count` places, half of them drawn by interest, and how many places each one stands for."""
    chances = np.minimum(1, count / 2 * (1 / max(len(interest), 1) + interest / max(interest.sum(), 1e-30)))
    drawn = np.flatnonzero(random.random(len(interest)) < chances)
    return drawn, 1 / chances[drawn]
