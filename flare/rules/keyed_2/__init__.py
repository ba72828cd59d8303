"""The rule `keyed/2`: weights, real states and continuous actions. docs/method.md explains it."""
