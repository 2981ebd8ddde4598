"""What slicer-core lacks of the desktop application, so that the modules run unmodified."""
