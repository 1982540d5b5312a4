"""Collisions: with colliders, and between the model's own surfaces.

Colliders. `shapes` has the classes that users make, `distances` their signed distance functions, and `copies`
says which collider a copy stands for. `colliders` has those of one simulation, and `collider_arrays` their
form on the device. `poses` and `meshes` move them from substep to substep. `tracing` finds where a path meets
an analytic one, and `pushing` keeps the particles of XPBD and VBD out of those.

Contact between surfaces. `contacts` owns the arrays and does the host's part, and `pipeline` lists the
launches in order. Start with those two. Before the first step, `first_moves` has `untangling` part what was
placed crossed. The launches are these:

    intervals    chooses how many substeps share one list of contacts
    broad        lists the pairs of patches (see `surfaces`) whose boxes overlap
    tangles      leaves out the elements that still touch or cross as they were placed
    narrow       turns pairs of patches into contacts (see `records`), using `closest`
    faces        adds the contacts of triangles and edges with analytic colliders, using `deepest`
    response     pushes contacts apart, in the passes that `projection` arranges for XPBD and VBD
    guard        checks that no surfaces would cross
    shape_guard  checks that no face would pass a shape's core (see `skeletons` and `spans`)
    zones        holds what still would
    giving_way   dents a mesh collider that pinches, so that zones don't glue it
    steering     decides between them which run next, by writing `counts`
"""
