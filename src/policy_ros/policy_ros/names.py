"""The relative ROS names that several nodes use. docs/running.md describes them."""

SMOOTHER_NODE = "trajectory_smoother"
ARM_SERVICE = "smoother/arm"
SMOOTHER_STATE_TOPIC = "smoother/state"
COMMANDED_TOPIC = "smoother/commanded"
TAKEOVER_TOPIC = "smoother/takeover"
POLICY_STATUS_TOPIC = "policy/status"
PROGRESS_TOPIC = "policy/progress"
GOAL_IMAGE_TOPIC = "policy/goal_image"
FRAME_LOSS_TOPIC = "camera_ingest/frame_loss"


def get_observation_topic(camera_name: str, is_preprocessed: bool = True) -> str:
    return f"observation/{camera_name}" + ("" if is_preprocessed else "/full")
