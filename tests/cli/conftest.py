import pytest


@pytest.fixture(autouse=True)
def notes_of_softness(monkeypatch):
    """Fails a test that is told its material is too soft, unless the test takes those notes out of this list.

    The command turns the warning into a note, so pytest's own filter never sees it.
    """
    from colorsweep.cli import stepping

    notes = []
    note = stepping.note

    def record(text):
        if "too soft" in text:
            notes.append(text)
        note(text)

    monkeypatch.setattr(stepping, "note", record)
    yield notes
    assert notes == []
