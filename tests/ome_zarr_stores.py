"""Write small OME-Zarr stores, by the text of the specification."""

import zarr

AXES = {
    "t": {"type": "time", "unit": "minute"},
    "c": {"type": "channel"},
    **{name: {"type": "space", "unit": "nanometer"} for name in "zyx"},
}


def write_group(path, version, **metadata):
    attributes = metadata if version == "0.4" else {"ome": {"version": version, **metadata}}
    return zarr.create_group(path, zarr_format=2 if version == "0.4" else 3, attributes=attributes)


def write_image(path, version, pixels, axes, scale, **metadata):
    """Write `pixels` with two levels. The time scale is in the transform that the levels share."""
    datasets = [
        {
            "path": f"s{level}",
            "coordinateTransformations": [
                {"type": "scale", "scale": [1, *scale[1:-2], *(s * 2**level for s in scale[-2:])]}
            ],
        }
        for level in range(2)
    ]
    multiscale = {
        "axes": [{"name": name, **AXES[name]} for name in axes],
        "datasets": datasets,
        "coordinateTransformations": [{"type": "scale", "scale": [scale[0]] + [1] * len(axes[1:])}],
        **({"version": version} if version == "0.4" else {}),
    }
    group = write_group(path, version, multiscales=[multiscale], **metadata)
    for level in range(2):
        group.create_array(f"s{level}", data=pixels[..., :: 2**level, :: 2**level])
    return path
