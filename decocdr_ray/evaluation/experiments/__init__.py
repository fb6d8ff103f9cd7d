"""The paper's experiments, and the questions that it leaves open."""
