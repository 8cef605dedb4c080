import re

import numpy as np
import pytest

from earmark.formats.trials import Trials
from earmark.report.page import write_report
from earmark.tasks.evaluate import evaluate

pytestmark = pytest.mark.filterwarnings("error")
ENROL, TEST = np.divmod(np.arange(400), 20)
LABELS = ENROL // 2 == TEST // 2
KEY = Trials.from_pairs(map(str, ENROL), map(str, TEST), LABELS)


def test_the_page_stands_alone_and_takes_any_scores(tmp_path):
    noisy = np.random.default_rng(0).normal(3.0 * LABELS)
    systems = {"<script>$x^$": noisy, "perfect": 1e30 * LABELS, "constant": np.ones(400), "upside down": -1.0 * LABELS}
    evaluation = evaluate(KEY, systems)
    write_report(tmp_path / "report.html", evaluation)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;$x^$" in page
    assert not re.search(r'<script|<link|https?:|src=|href="[^#]', page)
    assert page.count('class="plot"') == 2 + len(systems)
    assert f"<td>{evaluation.systems[0].measures['eer']:.2f}<small>" in page
