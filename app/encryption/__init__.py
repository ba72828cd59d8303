"""The key ring that encrypts all secrets at rest."""
