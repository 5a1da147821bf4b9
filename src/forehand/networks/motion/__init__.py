"""The network that proposes how an arm gets from one configuration to another."""
