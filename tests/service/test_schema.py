import subprocess
import sys

from tests.service.serving import JOHN, JOHN_2, post, upload

# Random bytes are never audio, so a valid request would be refused before it met any of the other fields.
HOOKS = f"""
import schemathesis

@schemathesis.hook
def before_call(context, case, kwargs):
    if isinstance(case.body, dict) and len(repr(case.body)) % 3:
        sound = open({str(JOHN_2)!r}, "rb").read(30000)
        for key in {{"a", "b", "audio"}} & set(case.body) if case.meta.generation.mode.is_positive else ():
            case.body[key] = [sound] if isinstance(case.body[key], list) else sound
"""


def test_schemathesis_finds_no_failure_and_no_undescribed_answer(client, tmp_path):
    post(client, "/enroll", name="0", audio=upload(JOHN))
    (tmp_path / "hooks.py").write_text(HOOKS)
    (tmp_path / "schemathesis.toml").write_text('hooks = "hooks.py"')
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    options = f"--checks {checks} --phases fuzzing --max-examples 12 --seed 1 --request-timeout 600"
    command = [sys.executable, "-c", "from schemathesis.cli import schemathesis; schemathesis()", "run"]
    done = subprocess.run(
        [*command, f"{client.base_url}/openapi.json", *options.split(), "--suppress-health-check", "all"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
