"""VBx: a Bayesian hidden Markov model of a sequence of vectors (Landini, Profant, Diez and Burget, 2022)."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Vbx:
    """Refines a first clustering that has too many speakers. Those that are not needed fade away."""

    acoustic_scale: float  # F_a. Under 1, since neighbouring windows share their frames.
    speaker_cost: float  # F_b. More keeps fewer speakers.
    stay: float  # P_loop.
    iterations: int = 40
    least_gain: float = 1e-6

    def refine(
        self, x: np.ndarray, psi: np.ndarray, shares: np.ndarray, starts: np.ndarray | None = None
    ) -> np.ndarray:
        """Improve `shares` (T, S), the probability of each speaker at each step.

        `x` (T, D) has covariance I within a speaker and diag(`psi`) between speakers. At each of `starts` the chain
        begins anew.
        """
        rho = x * np.sqrt(psi).astype(x.dtype)
        ratio, priors = self.acoustic_scale / self.speaker_cost, np.full(shares.shape[1], 1 / shares.shape[1])
        bound = -np.inf
        for _ in range(self.iterations):
            variances = 1 / (1 + ratio * shares.sum(axis=0)[:, None] * psi)  # (S, D)
            means = ratio * variances * (shares.T.astype(x.dtype) @ rho)
            # The term in |x|^2 is the same for every speaker and every iteration, and is left out.
            fits = self.acoustic_scale * (rho @ means.T.astype(x.dtype) - (variances + means**2) @ psi / 2)
            shares, entries, evidence = forward_backward(fits, priors, self.stay, starts)
            priors = entries / entries.sum()
            before, bound = (
                bound,
                evidence + self.speaker_cost / 2 * np.sum(np.log(variances) - variances - means**2 + 1),
            )
            if bound - before < self.least_gain:
                break
        return shares


def forward_backward(
    fits: np.ndarray, priors: np.ndarray, stay: float, starts: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, float]:
    """For log likelihoods (T, S), where a step keeps its speaker with probability `stay` or else draws from `priors`.

    Returns the posteriors (T, S), how often each speaker was drawn (S,), and the log evidence. The chains that begin
    at `starts` are independent, and take their steps together.
    """
    starts = np.zeros(1, np.intp) if starts is None else starts
    lengths = np.diff(starts, append=len(fits))
    steps = [starts[lengths > position] + position for position in range(1, lengths.max())]
    priors = np.maximum(priors, 1e-100)
    peaks = fits.max(axis=1, keepdims=True)
    likely = np.exp(fits - peaks, dtype=np.float64)
    forward, backward, scales = likely * priors, np.ones_like(likely), np.empty((len(fits), 1))
    scales[starts] = forward[starts].sum(axis=1, keepdims=True)
    forward[starts] /= scales[starts]
    for now in steps:
        joint = likely[now] * (stay * forward[now - 1] + (1 - stay) * priors)
        scales[now] = total = joint.sum(axis=1, keepdims=True)
        forward[now] = joint / total
    likely /= scales
    for now in reversed(steps):
        ahead = likely[now] * backward[now]
        backward[now - 1] = stay * ahead + (1 - stay) * (ahead @ priors)[:, None]
    draws = np.full(len(fits), 1 - stay)
    draws[starts] = 1
    return forward * backward, priors * (draws @ (likely * backward)), float(np.log(scales).sum() + peaks.sum())
