"""Speed and soak measurements. README.md gives the method."""
