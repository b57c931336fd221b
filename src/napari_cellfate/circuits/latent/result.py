"""The result of a latent kernel model."""

from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import expit

from napari_cellfate.circuits.graph.circuit import Circuit
from napari_cellfate.circuits.latent.kernels import LATENT_KERNELS
from napari_cellfate.circuits.latent.model import Model
from napari_cellfate.circuits.latent.predictor import Predictor
from napari_cellfate.circuits.latent.selection import RUN_COUNT, VALIDATION_FRACTION
from napari_cellfate.circuits.latent.settings import EmbedSettings
from napari_cellfate.common.errors import CellfateError
from napari_cellfate.common.result import Check, Outline, Result

MIN_VALIDATION_LINKS = 20


class EmbedResult(Result[EmbedSettings]):
    """The result of `fit_embedding`: each cell's point, and the fitted link predictor."""

    kind = "embed"
    title = "Continuous cell types"
    settings_type = EmbedSettings
    exported = ("embedding", "predictions", "selection")
    reported = ("validation", "positions", "selection")

    @property
    def embedding(self) -> pd.DataFrame:
        """`id` and each `axis_N`; with two spaces, each `sending_N` and `receiving_N`."""
        return self.tables["embedding"]

    def encode_known_types(self) -> tuple[np.ndarray, list[str]]:
        """Return each cell's known type code (−1 if untyped; 0 without any) and the type names."""
        if "known" not in self.tables:
            return np.zeros(len(self.embedding), int), []
        codes, names = pd.factorize(self.tables["known"]["type"], sort=True)
        return codes, list(names)

    @cached_property
    def predictor(self) -> Predictor:
        summary = self.summary
        model = Model(
            summary["kernel"],
            summary["dimensions"],
            summary["spaces"],
            self.settings.cell_terms,
            tuple(relation["directed"] for relation in summary["relations"]),
            len(self.tables["knots"]),
        )
        return Predictor.from_tables(model, summary["cells"], self.tables)

    def missing_partners(self, circuit: Circuit, cell: object, count: int = 10) -> pd.DataFrame:
        """Return the most probable links of one cell that the circuit does not have.

        Parameters
        ----------
        circuit : Circuit
            The circuit that was embedded.
        cell : object
            The id of the cell.
        count : int
            The number of links to return.

        Returns
        -------
        DataFrame
            The columns `partner`, `relation`, `direction` and `probability`.

        Raises
        ------
        CellfateError
            If `circuit` is not the embedded circuit, or has no cell with the id `cell`.
        """
        if circuit.fingerprint != self.fingerprint:
            raise CellfateError(f"{circuit.name} is not the circuit that was embedded. Fit again.")
        if str(cell) not in circuit.ids:
            raise CellfateError(f"{circuit.name} has no cell '{cell}'. Give one of its ids.")
        row = circuit.ids.get_loc(str(cell))
        others = np.delete(np.arange(len(circuit)), row)
        ends = np.full(len(others), row), others
        candidates = []
        for index, relation in enumerate(circuit.relations):
            directions = {"sends to": ends, "receives from": ends[::-1]}
            for direction, pair in directions.items() if relation.directed else [("either", ends)]:
                probability = expit(self.predictor.compute_log_odds(circuit, index, *pair))
                table = {"partner": others, "relation": relation.name, "direction": direction}
                absent = pd.DataFrame(table | {"probability": probability})[
                    relation.get_weights(*pair) == 0
                ]
                candidates.append(absent.nlargest(count, "probability"))
        best = pd.concat(candidates, ignore_index=True).nlargest(count, "probability")
        return best.assign(partner=circuit.ids[best["partner"]]).reset_index(drop=True)

    @property
    def question(self) -> str:
        """The question that the result answers."""
        return "How do the cells vary in their connections?"

    def sentences(self) -> list[str]:
        """Return the findings and their caveats as sentences."""
        return self.build_outline().to_sentences()

    def build_outline(self) -> Outline:
        """Return the verdict, findings, checks and notes."""
        summary, variance_fractions = self.summary, self.tables["axes"]["share"]
        points = "a point" if summary["spaces"] == 1 else "a sending and a receiving point"
        size = f"{summary['dimensions']} dimension" + "s" * (summary["dimensions"] > 1)
        model = f"{points} in {size}, under the {summary['kernel']} kernel"
        sentences = [f"Each of {summary['cells']:,} cells has {model}."]
        if len(variance_fractions) > 2:
            sentences[0] += (
                f" The first two axes hold {variance_fractions.iloc[:2].sum():.0%} of the variance."
            )
        sentences += [
            f"On validation pairs, '{row['relation']}' is predicted with an average precision of "
            f"{row['average_precision']:.2f} and an AUC of {row['auc']:.2f}."
            for row in summary["validation"]
        ]
        link_count = sum(row["links"] for row in summary["validation"])
        detail = f"{link_count:,} links were left for validation"
        if link_count < MIN_VALIDATION_LINKS:
            detail += ", so neither the choice of model nor its probabilities can be trusted"
        check = Check("Validation", link_count >= MIN_VALIDATION_LINKS, f"{detail}.")
        sentences += [
            f"Without seeing positions, the embedding explains {row['position']} with R² = "
            f"{row['r2']:.2f}, and its first two axes with R² = {row['r2_first_two_axes']:.2f}."
            for row in summary.get("positions", [])[-1:]
        ]
        if known := summary.get("known_types"):
            sentences.append(
                f"For {known['nearest_agrees']:.0%} of the typed cells, the nearest one in the "
                f"embedding has the same known type (chance is {known['chance']:.0%})."
            )
        if "predictions" in self.tables:
            sentences.append(
                f"Pairs hidden from the fit and predicted: {len(self.tables['predictions']):,}."
            )
        return Outline(sentences[0], sentences[1:], [check], summary["notes"])

    def methods(self) -> str:
        summary, settings = self.summary, self.settings
        terms = [f"log k(x, y), with k = {LATENT_KERNELS[summary['kernel']].formula}"]
        if settings.cell_terms:
            terms.append("a term for each of the two cells")
        if summary["positions_used"]:
            terms.append("a piecewise linear function of their physical distance")
        points = "their points" if summary["spaces"] == 1 else "sending and receiving points"
        fitting = (
            "Points were fitted to triplets, in which a cell prefers a partner to a weaker or "
            "absent one with probability k₁/(k₁ + k₂); the other terms were then fitted by "
            "likelihood, with the points held fixed."
            if settings.loss == "triplet"
            else "The Bernoulli likelihood weighted each link by log₂(1 + weight/median weight). "
            "Cells shared a Gaussian prior with a fitted covariance"
            + ", whose mean varied smoothly with position"
            * summary["positions_used"]
            + f". Predictions were averaged over {RUN_COUNT} runs of {summary['steps']} steps of "
            "Langevin dynamics, and the embedding is the mean of the first."
        )
        trial_count = len(self.tables["selection"])
        choice = (
            f"to choose among {trial_count} models by log loss, and " if trial_count > 1 else ""
        )
        shared = " and on the numbers of shared partners" * settings.shared_partners
        matrix = "; A is a fitted matrix" * LATENT_KERNELS[summary["kernel"]].mapped
        return (
            f"The {summary['cells']:,} cells were embedded "
            f"in {summary['dimensions']} dimensions with "
            "a latent kernel model (after Hoff, Raftery and Handcock 2002, and Jonas, Kording and "
            "Turaga). The log odds of a link between two cells were the sum of: a constant; "
            f"{'; '.join(terms)}. Here x and y are {points}, a distance d apart{matrix}. {fitting} "
            f"The regularisation was {summary['regularisation']:g}. Where unlinked pairs were too "
            "many to use all, a sample of them entered with a case-control correction. A random "
            f"{VALIDATION_FRACTION:.0%} of the pairs served "
            f"{choice}to calibrate the probabilities by "
            f"logistic regression on a broken line of the log odds{shared}; validation scores "
            "come from a shorter fit without these pairs. The model was then refitted to all "
            "observed pairs, and its points were rotated to their principal axes. The seed was "
            f"{settings.seed}."
        )
