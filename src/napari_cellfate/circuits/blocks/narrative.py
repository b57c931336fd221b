"""The block model's findings and methods as text.

A result saved by an earlier version lacks some keys of `summary`, so those are read with `get`.
"""

from typing import Any

import pandas as pd

from napari_cellfate.circuits.blocks.settings import BlockSettings
from napari_cellfate.common.errors import format_list
from napari_cellfate.common.number_format import format_number
from napari_cellfate.common.result import Check, Outline

LOW_CERTAINTY = 0.5
LIKELIHOODS = {
    "ceiling": ("Links were Bernoulli", "highest probability"),
    "logistic": ("Links were Bernoulli", "steepness"),
    "poisson": ("Counts were Poisson", "highest rate"),
    "negative-binomial": ("Counts were negative binomial", "highest rate"),
    "quasi-poisson": (
        "Counts were quasi-Poisson (with the mean and dispersion of pairs alike in distance and "
        "exposure)",
        "highest rate",
    ),
    "degree-corrected": (
        "Counts were Poisson, with a sending and a receiving propensity for each cell (Karrer and "
        "Newman 2011) and the ranks of its degrees as traits",
        "highest rate",
    ),
}


def build_outline(summary: dict[str, Any], tables: dict[str, pd.DataFrame]) -> Outline:
    """Return the verdict, findings, checks and notes."""
    verdict, *sentences = _describe_types(summary, tables)
    if "ari" in summary:
        cells = "cells that were not fixed" if "accuracy" in summary else "cells"
        sentences.append(
            f"Against the {summary['known_types']} known types of {summary['known_cells']:,} "
            f"{cells}: adjusted Rand index {summary['ari']:.2f}, homogeneity "
            f"{summary['homogeneity']:.2f}, completeness {summary['completeness']:.2f}."
        )
        if summary.get("coarse_types", summary["types"]) < summary["types"]:
            sentences[-1] += f" The coarse types have an index of {summary['coarse_ari']:.2f}."
        if "accuracy" in summary:
            sentences[-1] += f" {summary['accuracy']:.0%} of these cells got their own type."
    sentences += [
        f"On {row['pairs']:,} held-out pairs of '{row['relation']}': AUC {row['auc']:.3f}, "
        f"average precision {row['average_precision']:.3f}."
        for row in summary["held_out"]
    ]
    check = Check("Chains", summary["chains_agree"], _describe_agreement(summary))
    return Outline(verdict, [*sentences, *_describe_choices(summary)], [check], summary["notes"])


def _describe_types(summary: dict[str, Any], tables: dict[str, pd.DataFrame]) -> list[str]:
    cells, (low, high) = tables["cells"][tables["cells"]["type"] > 0], summary["sampled_types"]
    finding = (
        f"fall into {summary['types']:,} types" if summary["types"] != 1 else "are of one type"
    )
    if singleton_count := int((tables["type_summary"]["cells"] == 1).sum()):
        finding += f", {singleton_count} of them with a single cell"
    if low < high and "fixed" not in cells:
        finding += f" (single samples have {low:,.0f} to {high:,.0f})"
    certainty = f"The mean certainty is {summary['certainty']:.0%}"
    if uncertain_count := int((cells["certainty"] < LOW_CERTAINTY).sum()):
        certainty += f"; it is under {LOW_CERTAINTY:.0%} for {uncertain_count:,} of the cells"
    sentences = [f"The {len(cells):,} cells {finding}. {certainty}."]
    if "fixed" in cells:
        is_known = cells.groupby("type")["fixed"].transform("any")
        sentences.append(
            f"The types of {cells['fixed'].sum():,} cells were fixed. Of the others, "
            f"{(is_known & ~cells['fixed']).sum():,} joined a known type and "
            f"{(~is_known).sum():,} a new one."
        )
    if summary.get("coarse_types", summary["types"]) < summary["types"]:
        sentences.append(f"The recommended coarse level has {summary['coarse_types']} groups.")
    elif summary.get("coarse_types", 0) > 2:
        sentences.append("No coarser level is better separated, so the coarse types are the types.")
    if summary.get("untyped"):
        sentences.append(
            f"Cells with no link and no trait are untyped, with type 0 ({summary['untyped']:,})."
        )
    return sentences


def _describe_agreement(summary: dict[str, Any]) -> str:
    if summary["chains_agree"] is None:
        return "One chain cannot show whether another would find the same types."
    if summary["chains_agree"]:
        return f"The chains agree (adjusted Rand index {summary['ari_between_chains']:.2f})."
    return (
        f"The chains settled on different partitions (adjusted Rand index "
        f"{summary['ari_between_chains']:.2f} between them, "
        f"{summary['ari_within_chains']:.2f} within each). The types are their consensus, "
        "and the certainty counts their differences. More chains would steady both."
    )


def _describe_choices(summary: dict[str, Any]) -> list[str]:
    """Describe the geometry, the layout and the weights that the data selected."""
    sentences = []
    if "metric" in summary:
        governing, marking = summary["governing_directions"], summary["marking_directions"]
        if not governing:
            sentences.append("Given the types, the positions do not predict links.")
        elif governing < len(summary["metric"]):
            sentences.append(
                f"Links depend on distance in {governing} of the {len(summary['metric'])} "
                "directions of space."
            )
        if marking:
            sentences.append(f"Position marks type along {marking} direction{'s' * (marking > 1)}.")
    if summary.get("layout_axes"):
        sentences.append(
            f"A layout in {summary['layout_axes']} dimensions was inferred from the links and "
            f"used as positions. It lowers the held-out log loss by {summary['layout_gain']:.0%}."
        )
    elif "layout_axes" in summary:
        sentences.append("Held-out links do not favour an inferred layout, so none was used.")
    if weighted := _list_weighted_relations(summary):
        sentences.append(f"The weights of {format_list(weighted)} were used.")
    return sentences


def _list_weighted_relations(summary: dict[str, Any]) -> dict[str, float]:
    powers = zip(summary["relations"], summary.get("weight_powers", ()), strict=False)
    return {f"'{relation['name']}'": power for relation, power in powers if power}


def describe_methods(settings: BlockSettings, summary: dict[str, Any], sample_count: int) -> str:
    """Return the methods paragraph."""
    size = "an infinite" if settings.types is None else f"a finite ({settings.types} types)"
    parts = [
        f"Cells were typed with {size} stochastic block model (after Jonas and Kording 2015, "
        "eLife 4:e04250).",
        *_describe_likelihood(summary),
        *_describe_distance(summary),
    ]
    if traits := [f"'{name}'" for name in filter(None, (settings.depth, *settings.traits))]:
        parts.append(f"Values of {format_list(traits, 30)} were Gaussian within a type.")
    if summary["synapses"]:
        parts.append(
            "Each type had a multinomial profile of synapse depths, in which a cell counted "
            f"as at most {settings.synapse_weight:g} synapses."
        )
    if settings.side:
        parts.append(
            f"Pairs on the same and on opposite sides ('{settings.side}') had separate parameters, "
            "which both sides shared."
            + " Positions were reflected onto one side."
            * summary.get("mirrored", False)
        )
    parts.append(_describe_sampler(settings, summary))
    parts.append(
        f"The consensus of {sample_count} samples minimises Binder's loss"
        + " with a threshold of 0.6, among partitions with no more types than the largest sample; "
        "types beyond the median sample's number were dissolved if their mean certainty "
        "was under 0.5"
        * ("sampler" in summary)
        + ". A cell's certainty is its mean co-assignment probability with the other cells of "
        "its type."
    )
    if settings.known:
        parts.append(
            f"No sampled type could hold two labels of '{settings.known}'. A cell got the label "
            "whose types it was in most often, with that frequency as its certainty; the "
            "consensus divided only the cells that were more often in an unlabelled type."
        )
    if "coarse_types" in summary:
        parts.append(
            "Types were merged by Ward's criterion on the Hellinger distance between their partner "
            "distributions, and each node's support is its mean Jaccard index over Bayesian "
            "bootstrap trees. The coarse level maximises the product of the silhouette and the "
            "mutual information between linked cells' groups."
        )
    if settings.holdout:
        parts.append(f"{settings.holdout:.0%} of the pairs were hidden from the fit and scored.")
    return " ".join(parts)


def _describe_likelihood(summary: dict[str, Any]) -> list[str]:
    data, parameter = LIKELIHOODS[summary["likelihood"]]
    if summary["distance_bins"] > 1:
        parts = [
            f"{data}, and each pair of types had its own {parameter} and its own reach, in a "
            f"logistic function of distance ({summary['distance_bins']} bins, each with a "
            "correction shared by all types)."
        ]
    elif summary.get("sampler") == "sparse" and summary["distance_used"]:
        parts = [
            f"{data}. Each pair of types had its own rate, and all shared one function of the "
            "distance between small regions."
        ]
    else:
        parts = [f"{data}, with one mean for each pair of types and no dependence on distance."]
    if summary["likelihood"] == "degree-corrected":
        weighted = _list_weighted_relations(summary)
        parts += [
            f"The counts of {name} were its weights to the power {power:g}, over their dispersion."
            for name, power in weighted.items()
        ]
        if len(weighted) < len(summary["relations"]):
            count = "a count of 1" if summary["sampler"] == "sparse" else "a latent positive count"
            parts.append(f"A link whose weight was not used had {count}.")
    return parts


def _describe_distance(summary: dict[str, Any]) -> list[str]:
    parts = []
    if summary["last_frame"] is not None:
        parts.append(
            "The data were frames in contact, with the frames that two cells spent together "
            "as the exposure and their mean distance in that time as the distance."
        )
    if "metric" in summary:
        parts.append(
            "A linear metric was estimated from the displacements of links and of control pairs "
            f"with the same pilot types; it kept {summary['governing_directions']} of "
            f"{len(summary['metric'])} directions, and {summary['marking_directions']} of the "
            "others entered as Gaussian traits."
        )
    if summary.get("layout_axes"):
        parts.append(
            f"Positions were the first {summary['layout_axes']} principal axes of a latent kernel "
            "embedding of the links, which held-out pairs favoured over no positions."
        )
    if summary["arbour_offset"] is not None:
        parts.append(
            "Distances ran between latent arbour centres, with a Student t prior about each "
            f"cell's position (median offset {format_number(summary['arbour_offset'])})."
        )
    return parts


def _describe_sampler(settings: BlockSettings, summary: dict[str, Any]) -> str:
    if summary.get("sampler") == "sparse":
        return (
            f"{settings.chains} chains of up to {summary['sweeps']} sweeps "
            f"(seed {settings.seed}) started from spectral k-means"
            + ", merged and split types greedily"
            * settings.split_merge
            + ", and resampled all cells at once from the blocks' posterior means, which "
            "approximates Gibbs sampling. Their last sweeps were kept."
        )
    return (
        f"{settings.chains} chains of {settings.iterations} iterations (seed {settings.seed}) "
        "used auxiliary-variable Gibbs sampling, slice sampling"
        + ", split-merge moves" * settings.split_merge
        + " and gridded hyperparameters"
        + f", annealed from {settings.temperature:g}" * (settings.temperature > 1)
        + ". Their second halves were kept."
    )
