"""In a cluster this is a sub-package of the agent, which `..` then stands for."""
