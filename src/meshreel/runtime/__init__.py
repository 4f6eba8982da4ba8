"""Running a render: in this process or on a farm, with its estimate, and resuming after a stop."""
