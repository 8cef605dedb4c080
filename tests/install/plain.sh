#!/usr/bin/env bash
# Install the last commit as a user would, from a wheel and then from a git URL, and use it outside the checkout.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
cp "$root"/examples/*.flac .
"${PYTHON:-python3}" -m venv venv
export PATH="$scratch/venv/bin:$PATH" EARMARK_CACHE="$scratch/cache" EARMARK_MODEL=builtin
unset PYTHONPATH PYTHONDONTWRITEBYTECODE

# expect STATUS TEXT COMMAND...
expect() {
    local status=0
    "${@:3}" >said 2>&1 || status=$?
    if [[ $status != "$1" ]] || ! grep -qF -- "$2" said; then
        echo "'${*:3}' should exit with $1 and say '$2'. It exited with $status and said:" >&2
        cat said >&2
        exit 1
    fi
}

use() {
    rm -rf people.db turns
    expect 1 "No module named 'torch'" python -c 'import torch'
    expect 0 'same speaker' earmark verify john-1.flac john-2.flac
    expect 1 'different speakers' earmark verify john-1.flac ljspeech-1.flac
    expect 0 'added 1 clip' earmark enroll people.db John john-1.flac
    expect 0 'john-2.flac: John' earmark identify people.db john-2.flac
    expect 0 'John' earmark diarize john-2.flac --gallery people.db -o turns --report turns.html
    expect 0 'John' cat turns/john-2.rttm
}

git clone --quiet "$root" clone
pip wheel --quiet --no-deps ./clone
rm -rf clone
pip install --quiet --no-compile earmark-*.whl
use
pip uninstall --quiet --yes earmark
pip install --quiet --no-compile "git+file://$root"
use

expect 2 'pip install' earmark train . -o model
expect 2 'pip install' earmark verify john-1.flac john-2.flac --faces
expect 2 'pip install' earmark serve --gallery people.db --port 0
# The smallest extra stands for them all: the command in its message must install it.
eval "$(grep -o 'pip install.*' said) --quiet --no-compile"
python -c 'import earmark.errors, earmark.service.server; earmark.errors.require_extra("serve")'
echo "The plain install works."
