"""One planner per concern. Planners read the draft and add steps; they change nothing."""
