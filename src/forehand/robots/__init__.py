"""Arms: kinematics, inverse kinematics and collision geometry."""
