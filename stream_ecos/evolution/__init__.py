"""The genetic algorithm, which knows no family of network."""
