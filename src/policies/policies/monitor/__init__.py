"""The node that visualizes the policy for rviz."""
