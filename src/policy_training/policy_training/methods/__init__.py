"""What `understudy train KIND` runs: the entry point group `understudy.trainers`."""
