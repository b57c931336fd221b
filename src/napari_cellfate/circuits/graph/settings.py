"""How a circuit's tables are read."""

from napari_cellfate.common.settings import Settings, declare_option


class CircuitSettings(Settings):
    """Settings for reading a circuit's tables."""

    undirected: bool = declare_option(False, "No relation has a direction, as with contacts")
    undirected_relation: tuple[str, ...] = declare_option(
        (), "These relations have no direction, as with gap junctions", label="Undirected relations"
    )
    truth: str | None = declare_option(
        None,
        "The cells' column of known types, used only to score the result",
        label="Score against",
    )
    subset: tuple[str, ...] = declare_option(
        (),
        "Use only the cells with these values, as in side=left,class=KC,MBON",
        label="Only cells with",
    )
    min_weight: float | None = declare_option(
        None,
        "Leave out the links with a lower total weight, such as a number of synapses",
        label="Minimum weight",
        gt=0,
    )
    directed: bool = declare_option(
        False,
        "Keep the direction of a relation that looks undirected: one that is symmetric, "
        "triangular, or named like gap junctions",
        label="Always directed",
        advanced=True,
    )
    id_column: str | None = declare_option(
        None, "The cells' column of ids; by default the one that matches the edges", advanced=True
    )
    position_columns: tuple[str, ...] = declare_option(
        (),
        "The cells' columns for x, y and z, or one column with text such as [1 2 3], or none",
        advanced=True,
        max_length=3,
    )
    source_column: str | None = declare_option(
        None, "The edges' column with the presynaptic cell's id", advanced=True
    )
    target_column: str | None = declare_option(
        None, "The edges' column with the postsynaptic cell's id", advanced=True
    )
    weight_column: str | None = declare_option(
        None, "The edges' column of weights, or none to count each row as 1", advanced=True
    )
    relation_column: str | None = declare_option(
        None, "The edges' column that names each edge's relation, or none", advanced=True
    )


class ContactSettings(Settings):
    """Settings for building a contact graph from a time-lapse."""

    first_frame: int | None = declare_option(None, "The first frame whose contacts count", ge=0)
    last_frame: int | None = declare_option(
        None,
        "The last frame whose contacts count. A hazard fit can use the types only after it",
        ge=0,
    )
    contact_distance: float | None = declare_option(
        None,
        "Cells this close are in contact. Otherwise, those whose masks touch; or without masks, "
        "those within the distance of a typical cell's third nearest neighbour",
        unit="{length}",
        gt=0,
    )
