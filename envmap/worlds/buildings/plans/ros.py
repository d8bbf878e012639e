"""ROS `map_server` maps: a yaml beside a picture. They are read as Nav2 reads them."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import yaml
from pydantic import BeforeValidator, Field, FiniteFloat, TypeAdapter, ValidationError

from envmap import storage
from envmap.errors import EnvmapError, require
from envmap.grid.world.cells import EMPTY, UNSEEN, WALL
from envmap.progress import say
from envmap.worlds.buildings.plans.pictures import (
    FREE_THRESHOLD,
    OCCUPIED_THRESHOLD,
    UNKNOWN_GREY,
    load_picture,
    read_picture,
    write_picture,
)

OCCUPIED = 50  # of 100, from which a cell is a wall

Origin = tuple[float, float, float]
"""x and y of the picture's lower left corner in metres, and its yaw in radians."""


def _with_a_yaw(origin: Any) -> Any:
    """People leave it out, and ROS 1 can save it as NaN. Both mean that the map is not turned."""
    has_none = isinstance(origin, list) and (len(origin) == 2 or "nan" in str(origin[2:]).lower())
    return [*origin[:2], 0] if has_none else origin


@dataclass(frozen=True)
class MapYaml:
    """Other keys are ignored."""

    image: str
    resolution: Annotated[FiniteFloat, Field(gt=0)]
    origin: Annotated[tuple[FiniteFloat, FiniteFloat, FiniteFloat], BeforeValidator(_with_a_yaw)]
    negate: bool
    occupied_thresh: FiniteFloat
    free_thresh: FiniteFloat
    mode: Annotated[Literal["trinary", "scale", "raw"], BeforeValidator(lambda mode: str(mode).lower())] = "trinary"


def read_yaml(path: Path) -> MapYaml:
    """Values are read as text, and only ours are converted, so that no other key can be wrong."""
    try:
        return TypeAdapter(MapYaml).validate_python(yaml.load(storage.read_text(path), yaml.BaseLoader))
    except (yaml.YAMLError, RecursionError) as error:
        raise EnvmapError(f"{path} is not YAML: {' '.join(str(error).split())}. Correct it.") from error
    except ValidationError as error:
        first = error.errors()[0]
        key = first["loc"][0] if first["loc"] else "its top level"
        raise EnvmapError(f"{path} is no ROS map ({key}: {first['msg']}). Correct that.") from error


def find_image(path: Path, described: MapYaml) -> Path:
    """The picture that the yaml in `path` names. If that is missing, the one of the same name beside the yaml."""
    named = path.parent / described.image.replace("\\", "/")
    candidates = (path.parent / described.image, named, path.parent / named.name)
    return next((each for each in candidates if os.path.isfile(each)), named)  # noqa: PTH113  # it never raises


def names_picture(path: Path, picture: Path) -> bool:
    """Whether `path` is the yaml of a ROS map whose picture this is."""
    with suppress(EnvmapError, OSError):
        return find_image(path, read_yaml(path)).samefile(picture)
    return False


def read_ros(path: Path) -> tuple[np.ndarray, MapYaml]:
    """Kinds [x, y], and what the yaml says."""
    described = read_yaml(path)
    image = find_image(path, described)
    require(image.is_file(), f"{path} names the image {image}, which is missing. Put it there, or correct the yaml.")
    require(
        described.mode == "raw" or described.free_thresh <= described.occupied_thresh,
        f"In {path}, free_thresh is above occupied_thresh, so no cell can be unknown. Swap the two.",
    )
    if image.parent == path.parent != (path.parent / described.image).parent:
        say(f"{path} names {described.image}, which is missing, so the picture beside it is used.")
    picture = load_picture(image)
    greys = np.asarray(picture.convert("L"))
    kind_of_grey = _kind_of_grey(described)
    if described.mode == "trinary" and kind_of_grey[UNKNOWN_GREY] == EMPTY and (greys == UNKNOWN_GREY).any():
        say(f"free_thresh in {path} would make grey {UNKNOWN_GREY} floor. It is read as unknown, as ROS saves it.")
        kind_of_grey[UNKNOWN_GREY] = UNSEEN
    kinds = kind_of_grey[greys]
    if picture.has_transparency_data and described.mode != "raw":
        kinds[np.asarray(picture.convert("LA"))[..., 1] < 255] = UNSEEN
    return kinds.T, described


def _kind_of_grey(described: MapYaml) -> np.ndarray:
    """[256]. Where ROS gives a cell an occupancy between 0 and 100, it is a wall from 50 up."""
    grey = np.arange(256)
    if described.mode == "raw":
        return np.select([grey > 100, grey >= OCCUPIED], [UNSEEN, WALL], EMPTY).astype(np.uint8)
    occupancy = grey / 255 if described.negate else 1 - grey / 255
    halfway = (described.occupied_thresh + described.free_thresh) / 2
    between = np.where(occupancy >= halfway, WALL, EMPTY) if described.mode == "scale" else UNSEEN
    sure = [occupancy >= described.occupied_thresh, occupancy <= described.free_thresh]
    return np.select(sure, [WALL, EMPTY], between).astype(np.uint8)


def write_ros(path: Path, kinds: np.ndarray, resolution: float, origin: Origin) -> None:
    """Write a yaml and a .pgm of one name. The yaml comes last, so that it never names a missing picture."""
    image = path.with_suffix(".pgm")
    belongs_to_map = image.is_file() and (names_picture(path, image) or np.array_equal(read_picture(image)[0], kinds))
    storage.check_outputs([path, image], strangers=[] if belongs_to_map else [image])
    write_picture(image, kinds)
    described = MapYaml(image.name, resolution, origin, False, OCCUPIED_THRESHOLD, FREE_THRESHOLD)
    storage.write_bytes(path, _to_yaml(described).encode())


def _to_yaml(described: MapYaml) -> str:
    content = storage.plain(described) | {"negate": 0}  # ROS 1 takes no booleans
    return yaml.safe_dump(content, default_flow_style=None, sort_keys=False, allow_unicode=True)


def is_our_yaml(path: Path) -> bool:
    """Whether it is as `write_ros` writes it. ROS's own savers order their keys otherwise."""
    with suppress(EnvmapError):
        return storage.read_text(path) == _to_yaml(read_yaml(path))
    return False
