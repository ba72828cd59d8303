"""Measuring the methods on agents whose lineage is known."""
