site_name: napari-mmseg
site_dir: build/site
theme: readthedocs
exclude_docs: "*.py"

nav:
  - tutorial.md
  - Using it:
      - window.md
      - suggestions.md
      - strokes.md
      - analysis.md
      - spot-check.md
      - examples.md
      - outlining.md
      - studies.md
      - cells.md
      - plates.md
      - tracks.md
      - exports.md
      - files.md
      - large-images.md
      - volumes.md
      - command-line.md
      - python.md
      - api.md
  - How it works:
      - method.md
      - mm-paper.md
      - texture.md
      - photographs.md
      - evaluation.md
      - speed.md
  - development.md

validation:
  omitted_files: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            heading_level: 3
            members_order: source
            show_root_heading: true
            show_root_full_path: false
            show_source: false
