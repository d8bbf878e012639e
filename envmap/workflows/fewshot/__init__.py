"""The jobs behind `envmap fewshot`."""
