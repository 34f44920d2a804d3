"""The plant of a closed loop: its keys, its Gymnasium environments, faults of sensing, and episodes run in step."""
