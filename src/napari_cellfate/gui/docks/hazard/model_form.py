"""The form that specifies the event and the features, with a count of the events."""

from functools import partial

from qtpy.QtWidgets import QLineEdit, QTabBar

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.runner import Runner
from napari_cellfate.features.regions import list_region_features
from napari_cellfate.features.registry import FEATURES, available_features
from napari_cellfate.gui.jobs import LatestJob
from napari_cellfate.gui.session import Session
from napari_cellfate.gui.widgets.basic import (
    Column,
    Rows,
    Text,
    create_warning_label,
    remove_option_hints,
    set_tooltip,
)
from napari_cellfate.gui.widgets.form import SettingsForm
from napari_cellfate.hazard.narrative.phrases import FEATURE_PHRASES
from napari_cellfate.hazard.risk.metadata import format_event_noun
from napari_cellfate.hazard.risk.table import count_events
from napari_cellfate.hazard.settings import HYPOTHESIS_DEFAULTS, HazardSettings
from napari_cellfate.movie.movie import Movie

NO_STATES = "These cells have no states yet. Call them in the States dock, or choose another event."
QUESTIONS = {
    "What drives …?": "Search many features for those that go with the event",
    "Does … affect …?": "Test one hypothesis that you held beforehand, adjusted for confounders",
}
ROW_LABELS = (
    {"event": "What drives", "features": "Candidates"},
    {"hypothesis": "Does", "event": "affect", "features": "Adjusted for"},
)
NO_HYPOTHESIS = "Choose the feature whose effect you want to test."
MORE_FEATURES = (
    "Features that are not in the list, separated by commas: NAME@3 is a feature as it was 3 "
    "frames before, neighbours:COLUMN counts the neighbours of each state or type, and "
    "density*age is an interaction"
)


class ModelForm(Column):
    """The form of `HazardSettings`. Until edited, the checked features are the event's defaults."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._count_job = session, LatestJob(session.jobs, self)
        self._movies: list[Movie] = []
        self._calibration_key: object = None
        self._default_features: tuple[str, ...] | None = None
        self._event = "state"
        self.form = SettingsForm(
            HazardSettings,
            choices=("hypothesis", "from_state", "to_state", "features"),
            skip=("state",),
            first=("hypothesis", "event", "from_state", "to_state", "features"),
            blanks={"hypothesis": "choose a feature", "from_state": "any state"},
            option_labels={
                "hypothesis": FEATURE_PHRASES,
                "event": {"state": "a change of state"},
                "link": {"additive": "add up (additive)", "multiplicative": "multiply"},
            },
        )
        self.tabs = QTabBar()
        self.tabs.setDrawBase(False)
        for title, tip in QUESTIONS.items():
            self.tabs.setTabToolTip(self.tabs.addTab(title), tip)
        self.tabs.currentChanged.connect(self._switch_question)
        self._show_question_rows()
        self.more = QLineEdit()
        set_tooltip(self.more, MORE_FEATURES)
        self.form.advanced.body.layout().insertWidget(0, Rows({"More features": self.more}))
        self.count, self.problem = Text(), create_warning_label()
        self.add(self.tabs, self.form, self.count, self.problem)
        self.form.changed.connect(self._refresh_count)
        self.more.editingFinished.connect(self.form.changed)

    @property
    def settings(self) -> HazardSettings:
        """The settings to fit. Unchanged default features are passed as None.

        The fit drops a default feature that it cannot estimate, but refuses a named one.
        """
        settings, features = self._clear_hidden_fields(self.form.value), self._get_feature_names()
        if self.tabs.currentIndex() and not settings.hypothesis:
            raise CellfateError(NO_HYPOTHESIS)
        if not features:
            raise CellfateError("Tick at least one feature.")
        is_default = self._has_default_features() and not self.more.text().strip(" ,")
        return settings.replace(features=None if is_default else features)

    def _switch_question(self, index: int) -> None:
        """Give the features, rings and link the defaults of the question at `index`."""
        fields = HazardSettings.model_fields
        defaults = {name: fields[name].default for name in HYPOTHESIS_DEFAULTS}
        self.form.set_fields(**HYPOTHESIS_DEFAULTS if index else defaults)
        self.form.set_fields(hypothesis=None, selection=True, ring_width=None)
        self._default_features = None
        self._show_question_rows()
        self.form.changed.emit()

    def _show_question_rows(self) -> None:
        index = self.tabs.currentIndex()
        self.form.set_labels(**ROW_LABELS[index])
        self.form.show_field("hypothesis", bool(index))
        self.form.show_field("selection", not index)

    def _get_feature_names(self) -> tuple[str, ...]:
        """Return any hypothesis, the checked features, and those under "More features"."""
        typed = filter(None, map(str.strip, self.more.text().split(",")))
        names = self.form.get_field("hypothesis"), *(self.form.get_field("features") or ()), *typed
        return tuple(dict.fromkeys(filter(None, names)))

    def _is_target_state_used(self) -> bool:
        """Return whether the event, or a feature such as state-neighbours, uses `to_state`."""
        names = {name.partition("@")[0] for name in self._get_feature_names()} & FEATURES.keys()
        return self.form.get_field("event") == "state" or any(
            FEATURES[name].needs == "states" for name in names
        )

    def show_settings(self, settings: HazardSettings) -> None:
        """Show the `settings` of a result from elsewhere, such as a reopened analysis."""
        self.more.clear()
        self.tabs.setCurrentIndex(bool(settings.hypothesis))
        self.form.value, self._event = settings, settings.event
        if settings.features:
            confounders = (name for name in settings.features if not settings.is_hypothesis(name))
            self.form.set_fields(features=tuple(confounders))
        self._default_features = () if settings.features else None
        self._refresh_count()

    def refresh(self) -> None:
        movies = self._session.analysis.movies
        if movies == self._movies:
            return
        before, self._movies = self._movies, movies
        if not movies:
            self._count_job.cancel()
            return
        first, form = movies[0], self.form
        form.set_units(first.calibration)
        states = dict.fromkeys(name for m in movies if m.states for name in m.states.names)
        form.set_choices("from_state", states)
        form.set_choices("to_state", states)
        shared = set.intersection(*(set(available_features(movie)) for movie in movies))
        source = first.states.source if first.states else None
        names = [name for name in available_features(first) if name in shared and name != source]
        form.set_choices("features", {name: _describe_feature(name) for name in names})
        form.set_choices("hypothesis", names)
        if (first.name, first.calibration.pixel_size) != self._calibration_key:
            # Lengths that were given for another movie, or in another unit, would mislead.
            self._calibration_key = first.name, first.calibration.pixel_size
            form.set_fields(ring_width=None, field=None, border=None)
            before = before if before and before[0].name == first.name else []
        if not before or (before[0].states is None) != (first.states is None):
            divides = first.cells["daughters"].any()
            form.set_fields(event="division" if divides and not first.states else "state")
        self._refresh_count()

    def _clear_hidden_fields(self, settings: HazardSettings) -> HazardSettings:
        """Return `settings` with the fields that the form hides set to None."""
        settings = settings.replace(state=None)
        if settings.event == "state":
            if any(movie.states is None for movie in self._movies):
                raise CellfateError(NO_STATES)
            return settings
        to_state = settings.to_state if self._is_target_state_used() else None
        return settings.replace(to_state=to_state)

    def _refresh_count(self) -> None:
        self._count_job.cancel()
        if (event := self.form.get_field("event")) != self._event:
            # A state that was chosen for a change must not silently restrict a division.
            if self._event == "state":
                self.form.set_fields(from_state=None)
            self._event = event
        has_states = any(movie.states is not None for movie in self._movies)
        self.form.show_field("from_state", event == "state" or has_states)
        if self.form.get_field("per_frame_baseline"):
            self.form.set_fields(link="multiplicative")
        if not self._movies:
            return
        try:
            settings = self.form.value
            if self._default_features is None or self._has_default_features():
                self._default_features = self._list_default_features(settings)
                self.form.set_fields(features=self._default_features)
            self.form.show_field("to_state", self._is_target_state_used())
            settings = self.settings
        except CellfateError as error:
            self._show_problem(str(error))
            return
        self.problem.setText("")
        self.count.setText("Counting the events…")
        self._count_job.run(
            partial(_describe_event_count, self._movies, settings),
            self.count.setText,
            self._show_problem,
        )

    def _list_default_features(self, settings: HazardSettings) -> tuple[str, ...]:
        """Return the features to check: the default candidates, or the usual confounders."""
        if self.tabs.currentIndex() and not settings.hypothesis:
            settings = settings.replace(hypothesis="not chosen")
        first, *others = (list_region_features(movie, defaults=True) for movie in self._movies)
        regions = [name for name in first if all(name in each for each in others)]
        return tuple(
            name
            for name in (*settings.default_features, *regions)
            if not settings.is_hypothesis(name)
        )

    def _has_default_features(self) -> bool:
        """Return whether the checked features are the defaults that these movies support."""
        checked = set(self.form.get_field("features") or ())
        defaults = set(self._default_features or ())
        offered = set(available_features(self._movies[0]))
        return bool(defaults) and checked in (defaults, defaults & offered)

    def _show_problem(self, message: str) -> None:
        self.count.setText("")
        self.problem.setText(remove_option_hints(message))


def _describe_feature(name: str) -> str:
    return FEATURES[name].description if name in FEATURES else "A measurement"


def _describe_event_count(movies: list[Movie], settings: HazardSettings, runner: Runner) -> str:
    at_risk, events = count_events(movies, settings, runner)
    among = f", in {len(movies)} movies" if len(movies) > 1 else ""
    noun = f"{settings.event}s"
    if settings.event == "state":
        # States that are not named are inferred, which is possible only for off and on.
        states = settings.from_state, settings.to_state
        noun = (
            format_event_noun(" → ".join(map(str, states)))
            if all(states)
            else "changes"
            if any(states)
            else "onsets"
        )
    return f"{events:,} {noun} among {at_risk:,} detections at risk{among}."
