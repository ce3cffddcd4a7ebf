"""What a command says of a file that it could read only in part."""

from collections.abc import Iterator, Sequence

from opskit.support.text import count

_MOST_NOTES = 5


def notes_in_brief(notes: Sequence[str]) -> Iterator[str]:
    for note in notes[:_MOST_NOTES]:
        yield f"Note: {note}"
    if more := notes[_MOST_NOTES:]:
        yield f"`opskit doctor` lists {count(len(more), 'more note')} on this file."
