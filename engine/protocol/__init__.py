"""What the app and the engine say to each other. No tensor crosses it, but for one array of log-probabilities."""
