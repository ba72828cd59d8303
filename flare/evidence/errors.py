"""The ways in which evidence can be refused."""

from flare.errors import FlareError


class EvidenceError(FlareError):
    """Evidence, or a key that protects it, does not hold."""


class FormatError(EvidenceError):
    """The bytes are not in the format that they should have."""


class SignatureError(EvidenceError):
    """A signature is missing, unexpected or wrong."""


class KeyUseError(EvidenceError):
    """A key is unknown, or had been replaced or revoked when it was used."""


class BindingError(EvidenceError):
    """A statement belongs to another owner, service or statement."""


class ProofError(EvidenceError):
    """The log's entries, proofs and checkpoints do not agree."""


class CommitmentError(EvidenceError):
    """What was revealed is not what was committed to."""


class TimestampError(EvidenceError):
    """An RFC 3161 time-stamp is missing, malformed or not from the trusted authority."""


class SealError(EvidenceError):
    """Encrypted data cannot be opened: its key is missing or wrong, or the data is damaged."""
