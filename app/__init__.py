"""What people touch: the command line, the screens, and the state they edit."""
