"""The rule `keyed/1`. It is released, so none of its arithmetic may change."""
