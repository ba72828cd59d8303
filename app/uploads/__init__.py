"""Receiving a policy file, whether it is an owner's, a suspect or an agent for a pool."""
