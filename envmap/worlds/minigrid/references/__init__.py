"""References that need no training: baselines and a ceiling for the learners."""
