"""What is simulated: `Model`, its makers and fabrics, and the strains and energies of a shape of it."""
