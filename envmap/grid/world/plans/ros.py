"""ROS `map_server` maps: a yaml beside a picture. They are read as Nav2 reads them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import yaml
from pydantic import BeforeValidator, Field, FiniteFloat, TypeAdapter, ValidationError

from envmap import storage
from envmap.errors import EnvmapError, require
from envmap.grid.world.cells import EMPTY, UNSEEN, WALL
from envmap.grid.world.plans.pictures import FREE_THRESHOLD, OCCUPIED_THRESHOLD, open_picture, write_picture

Origin = tuple[float, float, float]
"""x and y of the picture's lower left corner in metres, and its yaw in radians."""


@dataclass(frozen=True)
class MapYaml:
    """Other keys are ignored."""

    image: str
    resolution: Annotated[FiniteFloat, Field(gt=0)]
    origin: tuple[FiniteFloat, FiniteFloat, FiniteFloat]
    negate: bool
    occupied_thresh: FiniteFloat
    free_thresh: FiniteFloat
    mode: Annotated[Literal["trinary", "scale", "raw"], BeforeValidator(lambda mode: str(mode).lower())] = "trinary"


def read_yaml(path: Path) -> MapYaml:
    try:
        return TypeAdapter(MapYaml).validate_python(yaml.safe_load(storage.read_text(path)))
    except (yaml.YAMLError, RecursionError) as error:
        raise EnvmapError(f"{path} is not YAML: {' '.join(str(error).split())}. Correct it.") from error
    except ValidationError as error:
        first = error.errors()[0]
        key = first["loc"][0] if first["loc"] else "its top level"
        raise EnvmapError(f"{path} is no ROS map ({key}: {first['msg']}). Correct that.") from error


def find_image(path: Path, described: MapYaml) -> Path:
    """The picture that the yaml in `path` names."""
    return path.parent / described.image.replace("\\", "/")


def read_ros(path: Path) -> tuple[np.ndarray, MapYaml]:
    """Kinds [x, y], and what the yaml says."""
    described = read_yaml(path)
    image = find_image(path, described)
    require(image.is_file(), f"{path} names the image {image}, which is missing. Put it there, or correct the yaml.")
    picture = open_picture(image)
    kinds = _kind_of_grey(described)[np.asarray(picture.convert("L"))]
    if picture.has_transparency_data and described.mode != "raw":
        kinds[np.asarray(picture.convert("LA"))[..., 1] < 255] = UNSEEN
    return kinds.T, described


def _kind_of_grey(described: MapYaml) -> np.ndarray:
    """[256]. Where ROS gives a cell an occupancy between 0 and 100, it is a wall from 50 up."""
    grey = np.arange(256)
    if described.mode == "raw":
        return np.select([grey > 100, grey >= 50], [UNSEEN, WALL], EMPTY).astype(np.uint8)
    occupancy = grey / 255 if described.negate else 1 - grey / 255
    halfway = (described.occupied_thresh + described.free_thresh) / 2
    between = np.where(occupancy >= halfway, WALL, EMPTY) if described.mode == "scale" else UNSEEN
    sure = [occupancy >= described.occupied_thresh, occupancy <= described.free_thresh]
    return np.select(sure, [WALL, EMPTY], between).astype(np.uint8)


def write_ros(path: Path, kinds: np.ndarray, resolution: float, origin: Origin) -> None:
    """With a .pgm of the same name. The yaml comes last, so that it never names a picture that is missing."""
    image = path.with_suffix(".pgm")
    write_picture(image, kinds)
    described = MapYaml(image.name, resolution, origin, False, OCCUPIED_THRESHOLD, FREE_THRESHOLD)
    content = storage.plain(described) | {"negate": 0}  # ROS 1 takes no booleans
    text = yaml.safe_dump(content, default_flow_style=None, sort_keys=False, allow_unicode=True)
    storage.write_bytes(path, text.encode())
