"""flare-notary: settles whether a suspect agent is a copy of a registered policy.

The public Python interface is `flare.client`.
"""
