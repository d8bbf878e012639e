"""The network: an encoder, a learner and a decoder."""
