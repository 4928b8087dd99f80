"""The errors that bad input raises. Each message gives the cause and the remedy."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches
from itertools import islice


class InputError(ValueError):
    """Scores, a file or an argument that cannot be used as given."""


class ParameterError(InputError, TypeError):
    """A parameter that the method does not have."""


class UnknownTermError(InputError, KeyError):
    """An id that names no live term of the ontology."""

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would put the message in quotes


class CycleError(InputError):
    """Edges that lead from a term back to itself."""


class MissingExtraError(ImportError):
    """A feature whose optional packages are not installed."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(
            f"{feature} need the {extra} extra. In hierfast's folder: pip install '.[{extra}]'"
        )


def examples(items: Collection[object], most: int = 3) -> str:
    """List the first few of `items` for a message."""
    return ", ".join(map(str, islice(items, most))) + (", ..." if len(items) > most else "")


def counted(number: int, noun: str) -> str:
    """Write `number` with the right form of `noun`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def choices(given: object, known: Iterable[str]) -> str:
    """Tell the user what would have been accepted in place of `given`."""
    names = list(known)
    close = get_close_matches(str(given).lower(), names, n=1)
    return (f"Did you mean {close[0]!r}? " if close else "") + f"Choose from: {', '.join(names)}."


def bad_score(
    value: float, protein: object, term: str, reason: str = "This method needs scores from 0 to 1"
) -> InputError:
    """The error for a score that failed the range check."""
    if value != value:
        remedy = "Fill in missing scores, with 0 if that is what they mean."
    elif abs(float(value)) > 1e300:
        remedy = "Clip the scores to a finite range."
    else:
        remedy = f"{reason}: rescale the scores, and for logits use --normalise sigmoid."
    return InputError(f"The score of protein {protein} for term {term} is {value!s}. {remedy}")
