"""The LeRobot format. Versions 2.0 to 3.0 are read, and 3.0 is written."""
