"""Runs a user's function on copies of its arrays, with each access recorded and its bounds checked.

| File | Job |
|---|---|
| `reporting.py` | Edits the function, so that it posts each access to a mailbox |
| `recorder.py` | Reads the mailbox, and remembers who has touched each entry in the current color |
| `copies.py` | Copies the arrays, and finds the array and the index of an address |
| `trial.py` | Runs the function on all items, and says what went wrong first |
"""
