"""Moves the surfaces that were placed crossed, on the host, before the first step. Start with `stages`.

boxes       finds the elements whose boxes overlap
scene       has the elements, and lists those that cross or are near
shells      knows the insides of closed colliders, and the nearest ways out
contours    joins crossings into curves, and finds the direction that shortens each
pushes      turns pushes at a few places into a smooth move with little strain
stages      chooses the pushes, and keeps the moves that undo crossings
"""
