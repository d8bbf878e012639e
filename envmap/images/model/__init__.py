"""The network: a backbone, an encoder and a learner."""
