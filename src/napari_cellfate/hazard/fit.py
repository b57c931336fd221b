"""The hazard analysis, from movies to a result."""

from collections.abc import Callable, Sequence
from functools import partial

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.runner import Runner, limit_blas_threads
from napari_cellfate.features.context import with_common_rings
from napari_cellfate.hazard.design.matrix import Design, build_design
from napari_cellfate.hazard.diagnostics.residuals import compute_diagnostics
from napari_cellfate.hazard.glm.links.registry import LINKS
from napari_cellfate.hazard.inference.model_comparison import build_comparison_table
from napari_cellfate.hazard.inference.refit import refit_model
from napari_cellfate.hazard.result import HazardResult
from napari_cellfate.hazard.risk.table import Loader, build_risk_table, combine_fingerprints
from napari_cellfate.hazard.secondary_fits import with_competing_fates
from napari_cellfate.hazard.selection.evidence import Evidence, grade_features
from napari_cellfate.hazard.selection.full_model import FullModel
from napari_cellfate.hazard.selection.method import select_all_features
from napari_cellfate.hazard.selection.mixed_model import fit_random_effects
from napari_cellfate.hazard.selection.rate_multipliers import fit_with_rate_multipliers
from napari_cellfate.hazard.selection.registry import METHODS
from napari_cellfate.hazard.settings import HazardSettings
from napari_cellfate.hazard.summary import build_effect_tables, build_summary
from napari_cellfate.movie.movie import Movie
from napari_cellfate.states.provenance import list_provenance, with_state_calling
from napari_cellfate.tracking.edit_record import list_lineage_edits, with_lineage_edits


def fit_hazard(
    movies: Movie | Sequence[Movie],
    settings: HazardSettings | None = None,
    runner: Runner | None = None,
) -> HazardResult:
    """Find the features that are associated with the rate of an event.

    Parameters
    ----------
    movies : Movie or sequence of Movie
        The tracked movies, which must share their units and dimensionality.
    settings : HazardSettings, optional
        The event, the candidate features, the link and the selection.
    runner : Runner, optional
        Reports progress, allows cancellation and sets the number of threads.

    Returns
    -------
    HazardResult
        The selected features, their effects with intervals, and diagnostics.

    Raises
    ------
    CellfateError
        If there are fewer than 10 events, a named feature is missing or not estimable, or the
        fit does not converge.
    """
    movie_list = [movies] if isinstance(movies, Movie) else list(movies)
    if not movie_list:
        raise CellfateError("There is no movie to fit. Open one first.")
    return prepare_fit(movie_list, settings or HazardSettings(), runner or Runner())()


def prepare_fit(
    movies: list[Movie], settings: HazardSettings, runner: Runner
) -> Callable[[], HazardResult]:
    """Build the risk tables, and return the rest of the fit, which lets `movies` be freed."""
    settings = with_common_rings(settings, movies)
    tables, edits = build_risk_tables(movies, settings, runner), list_lineage_edits(movies)
    provenance = list_provenance(movies, settings.state)

    def finish_fit() -> HazardResult:
        result = with_lineage_edits(fit_tables(tables, settings, runner), edits)
        return with_state_calling(result, provenance)

    return finish_fit


def grade_candidates(
    movies: list[Movie], settings: HazardSettings, runner: Runner
) -> dict[str, Evidence]:
    """Return the evidence that `fit_hazard` would find for each feature, without estimating it."""
    settings = with_common_rings(settings, movies)
    with limit_blas_threads():
        design, full_model = fit_candidates(
            build_risk_tables(movies, settings, runner), settings, runner
        )
        return dict(zip(design.features, grade_features(design, full_model, runner), strict=True))


def build_risk_tables(
    movies: list[Movie], settings: HazardSettings, runner: Runner
) -> list[Loader]:
    """Build the risk tables of `movies` in memory."""
    job_runner = runner if len(movies) == 1 else runner.create_job_runner()
    build = partial(build_risk_table, settings=settings, runner=job_runner)
    tables = runner.with_local_threads().map(build, movies, "Building the risk tables")
    return [partial(tables.__getitem__, index) for index in range(len(tables))]


def fit_candidates(
    tables: Sequence[Loader], settings: HazardSettings, runner: Runner
) -> tuple[Design, FullModel]:
    """Fit all candidate features, with the hidden causes that the data support."""
    form = METHODS[settings.method].get_model_form(LINKS[settings.link])
    design, full_model = fit_with_rate_multipliers(
        build_design(tables, settings, form, runner), runner
    )
    if settings.random_effects == "auto" and settings.allows_hidden_causes:
        return fit_random_effects(design, full_model, runner)
    return design, full_model


def fit_tables(tables: Sequence[Loader], settings: HazardSettings, runner: Runner) -> HazardResult:
    """Fit the risk `tables` that were built with `settings`, and any competing fates."""
    method = METHODS[settings.method]
    with limit_blas_threads():
        design, full_model = fit_candidates(tables, settings, runner)
        if settings.selection and full_model.estimable.any():
            selection = method.select_columns(design, full_model, runner)
        else:
            selection = select_all_features(design, full_model, runner)
        model = refit_model(design, full_model, selection, runner)
        sister_summary, diagnostics = compute_diagnostics(model, tables, runner)
        outputs = build_effect_tables(model, full_model) | diagnostics
        if settings.compare:
            outputs["comparison"] = build_comparison_table(model, full_model, runner)
    result = HazardResult(
        settings,
        build_summary(model, full_model) | sister_summary,
        {name: t for name, t in outputs.items() if len(t) or name in ("coefficients", "kernel")},
        combine_fingerprints(movie.fingerprint for movie in design.specification.movies),
    )
    if settings.competing:
        return with_competing_fates(result, tables, partial(fit_tables, runner=runner))
    return result
