"""Results as JSON."""

import json


def json_text(result: object) -> str:
    """One line. JSON has no NaN or infinity, so they become null."""
    try:
        return json.dumps(result, ensure_ascii=False, allow_nan=False)
    except ValueError:
        return json_text(json.loads(json.dumps(result), parse_constant=lambda _: None))
