import pytest

from hierfast import InputError
from hierfast.io.lookups import read_term_values


@pytest.mark.parametrize(
    "text",
    [
        "X:1\t0.5\nX:2\t2\n",
        "# IA\nterm,ia,name\nX:1,.5,top\nX:2,2e0,low\nX:1,0.5,top\n",
        "sep=;\nterm;ia\nX:1;0,5\nX:2;2\n",
        "X:1 0,5\nX:2 2,0\n",
        ",0\nX:1,0.5\nX:2,2\n",
        '"x"\n"X:1" 0.5\n"X:2" 2\n',
    ],
)
def test_values(saved, text):
    for path in saved(text):
        assert read_term_values(path) == {"X:1": 0.5, "X:2": 2}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("term ia\n", "no values"),
        ("X:1 NA\nX:2 1\n", "line 1.*finite number"),
        ("X:1 1\n\nX:2 inf\n", "line 3.*finite number"),
        ("term,depth,ia\nX:1,3,0.5\n", "columns depth and ia"),
        ("X:1 1\nX:1 2\n", "line 2: X:1 already has"),
    ],
)
def test_refusals(write, text, message):
    with pytest.raises(InputError, match=message):
        read_term_values(write(text))
