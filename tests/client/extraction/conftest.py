import json
from pathlib import Path

import pytest


@pytest.fixture
def extract(client, scripted):
    """Zero-shot, so that no run is needed. The result has `records`."""
    Path("labels.txt").write_text("person\nplace\nduration\nfrom\nto\n")

    def run(*words, **options):
        result = client("extract", "--url", scripted.url, "--labels", "labels.txt", *words, **options)
        if "--output" not in words:
            result.records = [json.loads(line) for line in result.stdout.split("\n") if line.startswith("{")]
        return result

    return run
