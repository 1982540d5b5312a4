"""The exceptions and warnings of the solvers."""


class SimulationError(FloatingPointError):
    """The simulation blew up."""


class ConvergenceWarning(UserWarning):
    """A solver's answer is further from converged than it should be."""


class ContactWarning(UserWarning):
    """Surfaces were placed touching or crossed, or contact had to hold back what you drive."""
