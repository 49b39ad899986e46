"""An exported system in use: enrol, verify and identify in one process."""

from spkdask.verifier.decision import Decision, Identification
from spkdask.verifier.enrolment import EnrolmentWarning
from spkdask.verifier.verifier import Verifier

__all__ = ["Decision", "EnrolmentWarning", "Identification", "Verifier"]
