"""What planners share: a view of the home, the draft plan and edits to it."""
