"""Running a user's own update function over the items of a coloring, and checking it for races."""
