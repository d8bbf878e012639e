"""What envmap comes with."""

from typing import Any

from envmap.agents.registry import SCRIPTED, shipped_agents
from envmap.bundled import shipped
from envmap.config import GENERAL_MAPPER
from envmap.grid.mapping.loading import read_manifest
from envmap.grid.sensors.registry import SENSORS
from envmap.learners.base import LiveLearner
from envmap.learners.pooling import PoolingLearner
from envmap.learners.registry import LEARNERS
from envmap.worlds.minigrid.references.registry import REFERENCES
from envmap.worlds.registry import SHIPPED_WORLDS


def catalogue() -> dict[str, Any]:
    """The shipped mappers and agents, the learners and the references."""
    mappers = {name: read_manifest(folder) for name, folder in shipped("mapper").items()}
    return {
        "mappers": {
            name: {
                "env": None if name == GENERAL_MAPPER else m.world.env_id,
                "learner": m.config.learner,
                "sensor": m.config.sensor,
            }
            for name, m in mappers.items()
        },
        "agents": {
            name: {"env": None if m.more_worlds else m.world.env_id, "role": m.config.role}
            for name, m in shipped_agents().items()
        }
        | {name: {"env": None, "role": "scripted"} for name in SCRIPTED},
        "learners": {
            name: {
                "maps": issubclass(learner, LiveLearner),
                "decodes": learner.draws_maps,
                "merges": issubclass(learner, PoolingLearner),
            }
            for name, learner in LEARNERS.items()
        },
        "worlds": list(SHIPPED_WORLDS),
        "sensors": list(SENSORS),
        "references": list(REFERENCES),
    }
