"""What XPBD and VBD share: the stages of a substep, and the choice of how many substeps to take."""
