"""The entry script for PythonSlicer, which does not have Slicer's module paths."""

import os
import sys
from pathlib import Path

if __name__ == "__main__":
    # SimpleITK would load Slicer's ITK plugins from this path, and they clash outside the application.
    os.environ.pop("ITK_AUTOLOAD_PATH", None)
    sys.path[0] = str(Path(__file__).parents[2])
    from lesioncad.worker.server import serve_requests

    serve_requests()
