"""The SECoS genetic algorithm and the gate."""
