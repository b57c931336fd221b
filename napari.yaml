name: napari-cellfate
display_name: Cell Fate
categories: [Measurement, Visualization, IO]
contributions:
  commands:
    - id: napari-cellfate.data
      title: Open movies, check them and save the analysis
      python_name: napari_cellfate.gui.loading:DataLoader
    - id: napari-cellfate.tracking
      title: Mend tracks and draw regions
      python_name: napari_cellfate.gui.loading:TrackingLoader
    - id: napari-cellfate.states
      title: Call and correct cell states
      python_name: napari_cellfate.gui.loading:StatesLoader
    - id: napari-cellfate.hazard
      title: Find what drives a cell's fate
      python_name: napari_cellfate.gui.loading:HazardLoader
    - id: napari-cellfate.process
      title: Describe the states, fit all transitions and predict
      python_name: napari_cellfate.gui.loading:ProcessLoader
    - id: napari-cellfate.types
      title: Find cell types from connectivity
      python_name: napari_cellfate.gui.loading:TypesLoader
    - id: napari-cellfate.lineage
      title: Show the lineage tree
      python_name: napari_cellfate.gui.loading:LineageLoader
    - id: napari-cellfate.read
      title: Open tracks, time-lapse stacks or a saved analysis
      python_name: napari_cellfate.gui.loading:get_reader
    - id: napari-cellfate.write_tracks
      title: Save tracks with their lineage
      python_name: napari_cellfate.gui.plugin.writers:write_tracks_layer
    - id: napari-cellfate.write_labels
      title: Save states or labels as OME-TIFF
      python_name: napari_cellfate.gui.plugin.writers:write_labels_layer
    - id: napari-cellfate.write_layers
      title: Save tracks together with other layers
      python_name: napari_cellfate.gui.plugin.writers:write_layers
  widgets:
    - command: napari-cellfate.data
      display_name: Data
    - command: napari-cellfate.tracking
      display_name: Tracking
    - command: napari-cellfate.states
      display_name: States
    - command: napari-cellfate.hazard
      display_name: Hazard
    - command: napari-cellfate.process
      display_name: Process
    - command: napari-cellfate.types
      display_name: Types
    - command: napari-cellfate.lineage
      display_name: Lineage
  readers:
    - command: napari-cellfate.read
      accepts_directories: true
      filename_patterns:
        - "cellfate://*"
        - "*.cellfate"
        - "*.xml"
        - "*.aut"
        - "*.h5"
        - "*.hdf5"
        - "*.hdf"
        - "*.geff"
        - "*.zarr"
        - "*.txt"
        - "*.csv"
        - "*.tsv"
        - "*.tab"
        - "*.csv.gz"
        - "*.csv.bz2"
        - "*.csv.xz"
        - "*.tsv.gz"
        - "*.tsv.bz2"
        - "*.tsv.xz"
        - "*.txt.gz"
        - "*.txt.bz2"
        - "*.txt.xz"
        - "*.tab.gz"
        - "*.tab.bz2"
        - "*.tab.xz"
        - "*.xlsx"
        - "*.xlsm"
        - "*.xls"
        - "*.ods"
        - "*.parquet"
        - "*.pq"
        - "*.tif"
        - "*.tiff"
        - "*.btf"
        - "*.nd2"
        - "*.czi"
  writers:
    - command: napari-cellfate.write_tracks
      display_name: Tracks with their lineage
      layer_types: [tracks]
      filename_extensions: [.csv, .tsv, .geff, .ctc, .parquet, .xlsx]
    - command: napari-cellfate.write_labels
      display_name: States or labels as OME-TIFF
      layer_types: [labels]
      filename_extensions: [.ome.tif, .ome.tiff]
    - command: napari-cellfate.write_layers
      display_name: Tracks, with the other layers beside them
      layer_types: &with_tracks ["tracks+", "image*", "labels*", "points*", "vectors*", "shapes*"]
      filename_extensions: [.csv, .geff, .ctc]
    - command: napari-cellfate.write_layers
      display_name: Tracks and other layers, in a folder
      layer_types: *with_tracks
      filename_extensions: []
  sample_data:
    - key: colony
      display_name: Colony whose cause of change is known (simulated)
      uri: cellfate://colony
      reader_plugin: napari-cellfate
    - key: epidermis
      display_name: Mouse epidermis (Yamamoto et al. 2022; download)
      uri: cellfate://epidermis
      reader_plugin: napari-cellfate
    - key: layered-circuit
      display_name: Layered circuit (simulated)
      uri: cellfate://layered-circuit
      reader_plugin: napari-cellfate
    - key: hidden-types
      display_name: Movie with hidden types (simulated)
      uri: cellfate://hidden-types
      reader_plugin: napari-cellfate
