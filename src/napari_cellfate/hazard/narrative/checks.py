"""The checks of a hazard fit, and its counts and exclusions."""

from napari_cellfate.common.errors import format_list
from napari_cellfate.common.number_format import format_number
from napari_cellfate.common.result import Check
from napari_cellfate.hazard.narrative.held_out import describe_held_out_score
from napari_cellfate.hazard.narrative.phrases import Summary, Tables, format_rate_unit
from napari_cellfate.hazard.risk.metadata import describe_left_out_rows
from napari_cellfate.hazard.settings import HazardSettings

SIGNIFICANCE_LEVEL = 0.05
MIN_EVENTS_PER_FEATURE = 10
"""The usual rule for a regression on events (Peduzzi et al. 1995)."""


def list_checks(settings: HazardSettings, summary: Summary, tables: Tables) -> list[Check]:
    """Return the tests of the model, followed by any problems of the input and the notes."""
    return [
        _check_event_count(summary),
        _check_hidden_causes(settings, summary),
        _check_sisters(settings, summary),
        *(
            Check("Prediction", summary["held_out"]["low"] > 0, sentence)
            for sentence in describe_held_out_score(summary)
        ),
        *_check_ranges(settings, summary, tables),
        *_check_estimates(tables),
        *_check_inputs(summary, tables),
        *(Check("Notes", None, note) for note in summary["notes"]),
    ]


def list_bookkeeping(settings: HazardSettings, summary: Summary, tables: Tables) -> list[str]:
    """Return the sentences on the state calling, the excluded rows and the field."""
    lines = get_state_calling_sentences(summary) + describe_left_out_rows(summary["left_out"])
    if len(movies := tables["movies"]) == 1 and (movies["margin"][0] or summary["scaled_rows"]):
        margin = format_number(movies["margin"][0], summary["length_unit"])
        hint = " In a closed dish, set the border to 0." * (settings.border is None)
        lines.append(f"The field is {movies['field'][0]}, with a margin of {margin}.{hint}")
    return lines


def get_state_calling_sentences(summary: Summary) -> list[str]:
    """Return the sentences on the marker's threshold and bleaching, if states were called."""
    return list(summary.get("state_calling", {}).get("sentences", []))


def _check_event_count(summary: Summary) -> Check:
    movie_count = len(summary["movies"])
    passed = summary["events"] >= MIN_EVENTS_PER_FEATURE * len(summary["candidates"])
    detail = (
        f"The fit has {summary['events']:,} events ({summary['event']}) in {summary['at_risk']:,} "
        f"rows at risk{f' from {movie_count} movies' * (movie_count > 1)}: on average "
        f"{format_number(summary['mean_rate'])} {format_rate_unit(summary)}."
    )
    shortage = f" That is fewer than {MIN_EVENTS_PER_FEATURE} for each feature: add movies."
    return Check(f"{summary['events']:,} events", passed, detail + shortage * (not passed))


def _check_hidden_causes(settings: HazardSettings, summary: Summary) -> Check:
    label = "Place and ancestry"
    if settings.random_effects == "none" or not settings.allows_hidden_causes:
        detail = (
            "The fit does not allow for unmeasured causes that nearby cells or relatives share. "
            "Such causes can look like an effect of neighbours."
        )
        return Check(label, False, detail)
    if summary["spatial_sd"] or summary["lineage_sd"]:
        detail = "The effects are adjusted for the unmeasured differences that the fit found."
    else:
        detail = "The fit found no unmeasured cause that nearby cells or relatives share."
    return Check(label, True, detail)


def _check_sisters(settings: HazardSettings, summary: Summary) -> Check:
    if (p := summary["sister_p"]) is None:
        return Check("Sisters", None, f"Sisters were not compared: {summary['sister_reason']}.")
    if p >= SIGNIFICANCE_LEVEL:
        detail = f"Sisters are no more alike than the model explains (p = {p:.2g})."
        return Check("Sisters", True, detail)
    late = ", or the change begins in their mother before it shows" * (settings.event == "state")
    detail = f"Sisters are more alike than the model explains (p = {p:.2g}): they share a cause"
    return Check("Sisters", False, f"{detail} that it lacks{late}.")


def _check_ranges(settings: HazardSettings, summary: Summary, tables: Tables) -> list[Check]:
    outer_radius = (settings.ring_width or 1) * settings.rings
    known = set(
        tables["range"].query("high < @outer_radius")["feature"] if "range" in tables else ()
    )
    strong = set(tables["coefficients"].query("selected")["feature"])
    return [
        Check(
            "Range",
            False,
            f"The range of {name} is unknown, as it may reach the outer ring at "
            f"{format_number(outer_radius, summary['length_unit'])}. Try wider rings.",
        )
        for name in summary["searched_kernels"]
        if name in strong - known and settings.rings > 1
    ]


def _check_estimates(tables: Tables) -> list[Check]:
    effects, details = tables["coefficients"], []
    is_kernel = (effects["kind"] == "kernel") & effects["selected"].astype(bool)
    if (spans_zero := is_kernel & (effects["low"] < 0) & (effects["high"] > 0)).any():
        names = format_list(effects["feature"][spans_zero])
        details.append(f"Selected, but with an interval that includes no effect: {names}.")
    if len(empty := effects["feature"][effects["kind"] == "not estimable"]):
        details.append(f"Not estimable, because a group has no events: {format_list(empty)}.")
    return [Check("Estimates", False, detail) for detail in details]


def _check_inputs(summary: Summary, tables: Tables) -> list[Check]:
    checks = []
    counts_disappearances = (
        summary["event"] == "disappearance" or "recent-disappearances" in summary["candidates"]
    )
    if counts_disappearances and summary["unexplained_endings"]:
        detail = (
            f"{summary['unexplained_endings']:,} tracks end for no stated reason. They count as "
            "disappearances, which therefore include lost tracks."
        )
        checks.append(Check("Track ends", False, detail))
    if "skipped" in tables:
        names = format_list(tables["skipped"]["movie"])
        checks.append(Check("Movies", False, f"Skipped, because they could not be used: {names}."))
    units = {"px": "distances are in pixels", "frame": "times are in frames"}
    if missing := [units[u] for u in (summary["length_unit"], summary["time_unit"]) if u in units]:
        checks.append(Check("Units", None, f"Without a calibration, {' and '.join(missing)}."))
    return checks
