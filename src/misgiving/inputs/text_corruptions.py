"""Three corruptions of a text, each with five strengths."""

import random
from collections.abc import Callable

_KEYBOARD = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
_NEIGHBOURS = {key: row[max(0, i - 1) : i] + row[i + 1 : i + 2] for row in _KEYBOARD for i, key in enumerate(row)}


def _typing_errors(text: str, share: float, generator: random.Random) -> str:
    """Letters are missed, doubled, swapped with the next one, or replaced by a key beside theirs."""
    characters = list(text)
    for place in reversed([i for i, letter in enumerate(text) if letter.isalpha() and generator.random() < share]):
        letter, following = characters[place], characters[place + 1 : place + 2]
        beside = generator.choice(_NEIGHBOURS.get(letter.lower(), letter))
        options = following, [letter, letter, *following], [*following, letter], [beside, *following]
        characters[place : place + 2] = generator.choice(options)
    return "".join(characters).strip() or text


def _dropped_words(text: str, share: float, generator: random.Random) -> str:
    words = text.split()
    return " ".join(word for word in words if generator.random() >= share) or generator.choice(words)


def _letter_case(text: str, share: float, generator: random.Random) -> str:
    return " ".join(word.swapcase() if generator.random() < share else word for word in text.split(" "))


CORRUPTIONS: dict[str, tuple[Callable[[str, float, random.Random], str], tuple[float, ...]]] = {
    "typing_errors": (_typing_errors, (0.02, 0.05, 0.1, 0.2, 0.35)),
    "dropped_words": (_dropped_words, (0.1, 0.2, 0.35, 0.5, 0.7)),
    "letter_case": (_letter_case, (0.1, 0.25, 0.5, 0.75, 1.0)),
}
