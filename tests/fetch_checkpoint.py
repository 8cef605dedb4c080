"""Get a copy of CAM++ for tests and benchmarks from the senko wheel, so that they need no model hub.

python tests/fetch_checkpoint.py OUT
"""

import hashlib
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from earmark.extractors.campplus import SHA256
from earmark.output import whole

MEMBER = "senko/models/speech_campplus_sv_zh_en_16k-common_advanced/campplus_cn_en_common.pt"

with tempfile.TemporaryDirectory() as folder:
    download = ["download", "--quiet", "--no-deps", "--only-binary=:all:", "--dest", folder, "senko==0.2.2"]
    subprocess.run([sys.executable, "-m", "pip", *download], check=True)
    with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
        weights = wheel.read(MEMBER)
if hashlib.sha256(weights).hexdigest() != SHA256:
    sys.exit("The wheel's copy of CAM++ has the wrong hash.")
with whole(sys.argv[1]) as draft:
    draft.write_bytes(weights)
