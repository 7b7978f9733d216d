"""The policy of an audit: what a fabric's owner declares to be shared on purpose, in `policy.yaml`."""
