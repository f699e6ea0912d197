"""The HTML report of `eval`, replay and `sim rollout`."""
