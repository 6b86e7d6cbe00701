import pytest

from slotbench.client.data import ReadOptions, download
from slotbench.client.data.reading import cut_if_asked, read_paths


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path_factory):
    """No test reads the user's corpora or reaches a real address."""
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setattr("platformdirs.user_data_path", lambda name: home / name)
    monkeypatch.delenv("SLOTBENCH_DATA", raising=False)
    fetch = download._fetch

    def fetch_from_loopback(origin, scratch):
        assert origin.url.startswith("http://127.0.0.1:"), origin.url
        return fetch(origin, scratch)

    monkeypatch.setattr(download, "_fetch", fetch_from_loopback)
    return home / "slotbench" / "corpora"


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def read(write):
    """Reads a path, or writes a file first. Gives (text, [(label, value)]) and leaves `read.notes`."""

    def read(name, content=None, **options):
        found = read_paths([name if content is None else write(name, content)], ReadOptions(**options))
        read.notes = " ".join(found.notes + found.skipped)
        sentences = [entry.sentence for entry in cut_if_asked(found.entries, ReadOptions(**options))]
        return [(each.text, [(span.label, each.value(span)) for span in each.spans]) for each in sentences]

    return read
