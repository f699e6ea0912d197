"""The sources of the chunks that move the robot."""
