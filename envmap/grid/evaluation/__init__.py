"""Scoring learners, references and explorers."""
