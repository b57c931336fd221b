"""Movies and figures of the viewer's contents, rendered without napari or Qt."""
