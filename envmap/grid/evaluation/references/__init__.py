"""References that need no training: a floor and a ceiling for the learners."""
