"""From the messages in a bag to episodes at a fixed frame rate."""
