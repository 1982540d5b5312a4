"""The record that each iterate keeps of one contact, whether with a collider or between surfaces.

A record has four rows of four:

    PLANE      The normal n, and a level. The normal force is penalty * max(level - n . move, 0).
    ANCHOR     The anchor, and the coefficient of friction. While the contact sticks, its friction is the
               tangential part of penalty * (anchor - move).
    FRICTION   The force of friction f, and Coulomb's bound on its length.
    STIFFNESS  Two numbers a and b, such that friction's stiffness in the plane is a I - b f f^T. Then the
               normal force, and the mode.
"""

PLANE, ANCHOR, FRICTION, STIFFNESS = range(0, 16, 4)
NORMAL_FORCE = STIFFNESS + 2
MODE = STIFFNESS + 3
RECORD_SIZE = 16
LEVEL = COEFFICIENT = BOUND = 3
"""The places of these numbers within their rows."""

OPEN, STUCK, SLIDING = 0.0, 1.0, 2.0
"""The modes of a contact. They are floats because a record is."""
NUM_MODES = 3
