"""The kinds of element, one a file, and the records through which the solvers take them.

`kind.py` has the base class. XPBD takes an element as `projection.py` describes, VBD as `corners.py` does,
and Implicit as `potential.py` does. All three take pressure and wind as `load.py` does.
"""
