"""Operating windows: boxes of settings in which one run meets a specification with a stated chance."""
