name: napari-mmseg
display_name: mmseg
categories: [Segmentation, Measurement]
contributions:
  commands:
    - id: napari-mmseg.segment
      title: Segment an image into its classes
      python_name: napari_mmseg.gui.dock:SegmentDock
    - id: napari-mmseg.batch
      title: Segment a folder of images
      python_name: napari_mmseg.gui.batch_dock:BatchDock
    - id: napari-mmseg.read
      title: Open an image with its axes and pixel size
      python_name: napari_mmseg.gui.reader:get_reader
    - id: napari-mmseg.read_project
      title: Open a project
      python_name: napari_mmseg.gui.reader:get_project_reader
    - id: napari-mmseg.nuclei
      title: Open the sample nuclei
      python_name: napari_mmseg.gui.samples:nuclei
    - id: napari-mmseg.histology
      title: Open the sample histology
      python_name: napari_mmseg.gui.samples:histology
    - id: napari-mmseg.cell
      title: Open the sample cell
      python_name: napari_mmseg.gui.samples:cell
    - id: napari-mmseg.retina
      title: Open the sample retina
      python_name: napari_mmseg.gui.samples:retina
    - id: napari-mmseg.coins
      title: Open the sample coins
      python_name: napari_mmseg.gui.samples:coins
    - id: napari-mmseg.coffee
      title: Open the sample coffee
      python_name: napari_mmseg.gui.samples:coffee
    - id: napari-mmseg.three_classes
      title: Open the sample three-classes
      python_name: napari_mmseg.gui.samples:three_classes
    - id: napari-mmseg.mondrian
      title: Open the sample mondrian
      python_name: napari_mmseg.gui.samples:mondrian
  widgets:
    - command: napari-mmseg.segment
      display_name: Segment
    - command: napari-mmseg.batch
      display_name: Batch
  readers:
    - command: napari-mmseg.read
      accepts_directories: true
      filename_patterns:
        ["*.tif", "*.tiff", "*.btf", "*.tf8", "*.lsm", "*.stk", "*.svs", "*.qptiff", "*.png", "*.jpg", "*.jpeg",
         "*.gif", "*.bmp", "*.webp", "*.nii", "*.nii.gz", "*.zarr", "*.czi", "*.nd2", "*.dm3", "*.dm4", "*.lif",
         "*.mrc", "*.mrcs", "*.mrc.gz", "*.map", "*.map.gz", "*.ccp4", "*.rec", "*.st", "*.ali", "*.dcm", "*.dicom",
         "*.ima", "*.nrrd", "*.nhdr", "*.mha", "*.mhd", "*.h5", "*.hdf5", "*.hdr"]
    - command: napari-mmseg.read_project
      filename_patterns: ["*.mmseg"]
  sample_data:
    - key: nuclei
      display_name: Nuclei (fluorescence)
      command: napari-mmseg.nuclei
    - key: histology
      display_name: Colon glands (histology, RGB)
      command: napari-mmseg.histology
    - key: cell
      display_name: Cell (quantitative phase)
      command: napari-mmseg.cell
    - key: retina
      display_name: Retina (fundus photograph, RGB)
      command: napari-mmseg.retina
    - key: coins
      display_name: Coins (uneven light)
      command: napari-mmseg.coins
    - key: coffee
      display_name: Coffee (photograph)
      command: napari-mmseg.coffee
    - key: three-classes
      display_name: Three classes at 18 dB (phantom)
      command: napari-mmseg.three_classes
    - key: mondrian
      display_name: Mondrian at 20 dB (phantom)
      command: napari-mmseg.mondrian
