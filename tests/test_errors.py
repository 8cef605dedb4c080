import sys
import tomllib

import pytest

from earmark.errors import EXTRAS, MissingExtraError, require_extra
from tests.conftest import ROOT

DECLARED = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]


@pytest.mark.parametrize("extra", sorted(DECLARED.keys() - {"all", "dev"}))
def test_a_missing_extra_gives_the_command_that_installs_its_libraries(extra, monkeypatch):
    require_extra(extra)
    monkeypatch.setitem(sys.modules, EXTRAS[extra][1][-1], None)
    with pytest.raises(MissingExtraError, match=r'Run: pip install( "[^" ]+")+$') as caught:
        require_extra(extra)
    assert all(f'"{line.partition(">")[0]}' in str(caught.value) for line in DECLARED[extra] if ";" not in line)
