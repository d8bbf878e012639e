"""A ROS 2 node that explores: it reads /map, and sends Nav2 the best goal that the robot can reach.

    python3 examples/ros2_explorer.py    # beside a running SLAM and Nav2

Its logic is tested on the message types of `rosbags`. It has not met a live ROS.
"""

import math
from typing import Any

import envmap

RADIUS = 0.22  # metres
SECONDS_BETWEEN_GOALS = 5.0
NEAR = 0.3  # metres
MOST_STALLS = 3  # goals in a row for which the robot has not moved


class Explorer:
    """Chooses goals, and rules out those that the robot has reached or failed to drive to."""

    def __init__(self) -> None:
        self.dropped: list[tuple[float, float]] = []
        self.latest: envmap.Goal | None = None
        self.stalls = 0

    def fill_in_goal(self, goal: Any, grid: Any, robot: Any) -> bool:
        """Sets the PoseStamped `goal`, if any is left, from an OccupancyGrid and the robot's TransformStamped."""
        place = (robot.transform.translation.x, robot.transform.translation.y)
        self._judge_latest(place)
        goals = envmap.look_next(envmap.Plan.from_occupancy(grid), place, RADIUS, count=1, avoid=self.dropped)
        self.latest = next(iter(goals), None)
        for best in goals:
            goal.header = grid.header
            goal.pose.position.x = best.x
            goal.pose.position.y = best.y
            goal.pose.orientation.z = math.sin(best.yaw / 2)
            goal.pose.orientation.w = math.cos(best.yaw / 2)
        return bool(goals)

    def _judge_latest(self, place: tuple[float, float]) -> None:
        if self.latest is None:
            return
        self.stalls = self.stalls + 1 if math.dist(place, self.latest.path[0]) < NEAR else 0
        if self.stalls == MOST_STALLS or math.dist(place, (self.latest.x, self.latest.y)) < NEAR:
            self.dropped.append((self.latest.x, self.latest.y))
            self.stalls = 0


def main() -> None:
    import rclpy
    from geometry_msgs.msg import PoseStamped
    from nav_msgs.msg import OccupancyGrid
    from rclpy.qos import DurabilityPolicy, QoSProfile
    from tf2_ros import Buffer, TransformException, TransformListener

    rclpy.init()
    node = rclpy.create_node("envmap_explorer")
    explorer = Explorer()
    frames = Buffer()
    TransformListener(frames, node)
    publisher = node.create_publisher(PoseStamped, "goal_pose", 1)
    latest: dict[str, Any] = {}
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    node.create_subscription(OccupancyGrid, "map", lambda grid: latest.update(grid=grid), latched)

    def send_goal() -> None:
        goal = PoseStamped()
        try:
            robot = frames.lookup_transform(latest["grid"].header.frame_id, "base_link", rclpy.time.Time())
            if explorer.fill_in_goal(goal, latest["grid"], robot):
                publisher.publish(goal)
            else:
                node.get_logger().info("Nothing that the robot can reach is left to see.")
        except (KeyError, TransformException, envmap.EnvmapError) as error:
            node.get_logger().warning(f"No goal yet: {error!r}")

    node.create_timer(SECONDS_BETWEEN_GOALS, send_goal)
    rclpy.spin(node)


if __name__ == "__main__":
    main()
