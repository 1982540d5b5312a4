"""Collisions: with colliders, and between the model's own surfaces.

Colliders. `shapes` has the classes that users make, `distances` their signed distance functions, and `copies`
says which collider a copy stands for. `colliders` has those of one simulation, and `collider_arrays` their
form on the device. `poses` and `meshes` move them from substep to substep. `tracing` finds where a path meets
an analytic one, and `pushing` keeps the particles of XPBD and VBD out of those.

Contact between surfaces. `contacts` owns the arrays and does the host's part, and `pipeline` lists a
substep's launches in order. Start with those two. The launches are these:

    broad       lists the pairs of patches (see `surfaces`) whose boxes overlap
    tangles     leaves out the elements that were placed touching or crossed
    narrow      turns pairs of patches into contacts (see `records`), using `closest`
    faces       adds the contacts of triangles and edges with analytic colliders
    response    pushes contacts apart, in the passes that `projection` arranges for XPBD and VBD
    guard       checks that nothing would cross
    zones       holds what still would
    steering    decides between them which run next, by writing `counts`
"""
