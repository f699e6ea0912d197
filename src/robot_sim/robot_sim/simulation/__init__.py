"""MuJoCo physics and rendering, behind the controllers that a real robot has."""
