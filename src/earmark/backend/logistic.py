"""Prior-weighted logistic regression, whose output is a log-likelihood ratio."""

import numpy as np

from earmark.backend.arrays import spans

SAMPLE = 50_000


def fit_logistic(
    inputs: np.ndarray, is_target: np.ndarray, prior: float, ridge: float | np.ndarray = 0.0
) -> tuple[np.ndarray, float]:
    """Find w and b that make `inputs @ w + b` an LLR. `inputs` is (N, F), and both classes must occur.

    `ridge` penalises the squared weights of the standardised inputs, relative to a loss of 1 for knowing nothing.
    """
    centre, spread = inputs.mean(axis=0), inputs.std(axis=0)
    spread = np.where(spread > 1e-12 * np.abs(centre), spread, np.inf)  # A constant input gets no weight.
    counts = np.bincount(is_target, minlength=2)  # Impostors, then targets.
    masses = np.array([1 - prior, prior])
    # N trials without an error do not show an error rate of 0. Half a trial of each class is taken to score
    # like the other class, so scores that separate perfectly get an LLR near ln N and not an infinite one.
    strays = masses * 0.5 / (counts + 1)
    totals = masses - strays + strays[::-1]
    labels = np.array([strays[1], prior - strays[1]]) / totals
    shares = totals / counts / -(masses @ np.log(masses))
    penalty = np.append(np.broadcast_to(ridge, centre.shape), 0) + 1e-10
    log_odds = np.log(prior / (1 - prior))

    def loss_and_step(theta: np.ndarray) -> tuple[float, np.ndarray, float]:
        loss, gradient, hessian = penalty @ theta**2 / 2, penalty * theta, np.diag(penalty)
        for span in spans(len(inputs), 2**15):
            x = np.ones((span.stop - span.start, len(theta)))
            x[:, :-1] = (inputs[span] - centre) / spread
            kind = is_target[span].astype(np.intp)
            z = x @ theta + log_odds
            softplus = np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z)))
            share, label, p = shares[kind], labels[kind], np.exp(z - softplus)
            loss += share @ (softplus - label * z)
            gradient += (share * (p - label)) @ x
            hessian += (x.T * (share * p * (1 - p))) @ x
        step = np.linalg.solve(hessian, gradient)
        return loss, step, gradient @ step

    theta = np.zeros(len(penalty))
    if len(inputs) > 4 * SAMPLE:  # From the answer for a sample, a few passes over all trials are enough.
        classes = [np.flatnonzero(is_target == kind) for kind in (False, True)]
        sample = np.concatenate([rows[:: 1 + len(rows) // SAMPLE] for rows in classes])
        weights, offset = fit_logistic(inputs[sample], is_target[sample], prior, ridge)
        theta = np.append(weights * np.where(np.isinf(spread), 0, spread), offset + weights @ centre)
    loss, step, gain = loss_and_step(theta)
    for _ in range(200):  # Newton's method, with a step that is halved until the loss falls.
        if gain < 1e-12:
            break
        tried = loss_and_step(theta - step)
        if tried[0] < loss:
            theta = theta - step
            loss, step, gain = tried
        else:
            step, gain = step / 2, gain / 2
    weights = theta[:-1] / spread
    return weights, float(theta[-1] - weights @ centre)
