"""What the three Slicer modules share."""
