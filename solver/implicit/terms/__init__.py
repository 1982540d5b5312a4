"""The terms of the energy that a step minimizes, each in a file of its own."""
