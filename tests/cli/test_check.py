import pytest

from tests.io.samples import run


@pytest.mark.parametrize(
    ("text", "flag", "status", "message"),
    [
        ("P1 G:1 0.9\nP1 G:4 0.5\n", "--cafa", 0, "keep CAFA's rules"),
        ("P1 G:1 0.2\nP1 G:2 0.5\n", "", 1, "P1: G:2 at 0.5 is above G:1 at 0.2"),
        ("P1 G:1 20\nP1 G:2 50\n", "", 1, "P1: G:2 at 50 is above G:1 at 20"),
        ("id G:1 G:4\nP1 0.2 0.5\n", "", 1, "1 violation in 1 protein"),
        ("P1 G:1 0.1234\n", "", 0, "three significant figures: 1"),
        ("P1 G:1 0\n", "--cafa", 1, "outside (0, 1]: 1"),
        ("P1 G:1 1\nP1 G:1 1\n", "--cafa", 1, "repeat a pair: 1"),
        ("P1 G:1 1\nP1 G:7 1\n", "--cafa", 1, "unknown term: 1"),
        ("P1 G:1 1\nP1 G:2\n", "", 2, "line 2"),
    ],
)
def test_check(tmp_path, text, flag, status, message):
    done = run(tmp_path, f"check - {flag}", text)
    assert done.exit_code == status
    assert message in done.output
