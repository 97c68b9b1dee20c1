"""The loaded models, and the thread that runs them for the playground."""
