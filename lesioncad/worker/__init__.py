"""What runs in the worker process, or travels to it. Nothing here imports Slicer or Qt."""
