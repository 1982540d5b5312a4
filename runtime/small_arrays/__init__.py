"""Small arrays in a user's function, kept on the thread's stack so that neither device allocates."""
