import gzip

import pytest

SAVED_AS = {
    "plain": lambda data: data,
    "gzip": gzip.compress,
    "windows": lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"),
    "blank lines": lambda data: b"\n" + data.replace(b"\n", b"\n\n"),
    "no final newline": lambda data: data.rstrip(b"\n"),
}


@pytest.fixture
def saved(write):
    """Yield a file of the text for each way that such files get saved."""
    return lambda text: (write(save(text.encode()), way) for way, save in SAVED_AS.items())
