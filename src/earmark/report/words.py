"""A verdict in plain words."""

import math

from earmark.tasks.verify import Verdict

STRENGTHS = ("Weak", "Moderate", "Moderately strong", "Strong", "Very strong")  # One for each factor of ten.


def evidence(llr: float) -> str:
    strength = STRENGTHS[min(int(abs(llr) / math.log(10)), len(STRENGTHS) - 1)]
    return f"{strength} evidence for {'one speaker' if llr > 0 else 'two speakers'}"


def in_words(verdict: Verdict) -> str:
    assert verdict.llr is not None
    a, b = verdict.speech_seconds
    return (
        f"{'same speaker' if verdict.same else 'different speakers'}: "
        f"LLR {verdict.llr:.1f}, threshold {verdict.threshold:.1f}\n"
        f"{evidence(verdict.llr)}, from {a:.1f} s and {b:.1f} s of speech."
    )
