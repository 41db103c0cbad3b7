"""The learner beside river, MOA and Vowpal Wabbit."""
