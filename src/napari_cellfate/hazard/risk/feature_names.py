"""The names in `--features`: their spellings, and interactions such as `density*age`."""

from collections.abc import Collection, Iterable

from napari_cellfate.common.errors import CellfateError


def find_feature_name(name: str, known: Collection[str]) -> str:
    """Return the entry of `known` that `name` spells, in any letter case; otherwise `name`."""
    key = _normalise_name(name)
    return name if name in known else next((k for k in known if _normalise_name(k) == key), name)


def split_interaction(name: str, columns: Collection[str]) -> list[str]:
    """Return the two features of the interaction `name`, or `[name]` if it is none.

    A name that is one of the movie's `columns` is never an interaction.
    """
    if "*" not in name or name.startswith("column:") or find_feature_name(name, columns) in columns:
        return [name]
    parts = [part.strip() for part in name.split("*")]
    if len(parts) != 2 or not all(parts) or len(set(map(_normalise_name, parts))) != 2:
        raise CellfateError(
            f"An interaction is written with two different features, as in density*age, but not "
            f"'{name}'. For a curved effect of one feature, use --smooth."
        )
    return parts


def list_main_features(names: Iterable[str], columns: Collection[str]) -> list[str]:
    """Return `names`, with each interaction replaced by the features that are not yet named."""
    features: list[str] = []
    for part in (part for name in names for part in split_interaction(name, columns)):
        if part.casefold() not in map(str.casefold, features):
            features.append(part)
    return features


def _normalise_name(name: str) -> str:
    return name.casefold().replace("_", "-")
