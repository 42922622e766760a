import sys

from napari_mmseg.cli import main

sys.exit(main())
