"""The jobs behind `envmap fewshot`."""

from envmap.errors import require_extra

require_extra("images", "timm", "torchvision")
