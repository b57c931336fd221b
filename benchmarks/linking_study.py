"""Tests whether linking errors invent effects: image and masks to fit, on rendered colonies.

python -m benchmarks.linking_study [COLONIES]
"""

import sys

import napari_cellfate as cf

FIELD_SIZE = 600
IMAGE = cf.ImageSettings(
    image_pixel=2.5, nucleus_radius=7, noise=0.15, background_level=0, brightness=40
)


def link_and_call(rendered: cf.Movie, runner: cf.Runner) -> cf.Movie:
    """Link the masks of `rendered` and call its states, without using its tracks."""
    linked = cf.attach_image(cf.link_masks(rendered.masks, runner=runner), rendered.image)
    return cf.call_states(linked, cf.StateSettings(marker="marker"), runner)


def render_null_colony(seed: int) -> cf.Movie:
    """Render a colony with the sample's density and motion, and a constant rate of onsets."""
    settings = cf.ColonySettings(
        scenario="constant",
        founders=35,
        size=FIELD_SIZE,
        frame_interval=1,
        diameter=15,
        diffusion=20,
        seed=seed,
    )
    return cf.render(cf.simulate_colony(settings), IMAGE, size=(FIELD_SIZE,) * 2, seed=seed)


def main() -> None:
    count, runner = int(sys.argv[1]) if sys.argv[1:] else 50, cf.Runner(threads=1)
    sample = cf.fit_hazard(link_and_call(cf.sample_movie(), runner), runner=runner)
    print("Sample:", *sample.sentences(), flush=True)
    false_positives = 0
    for seed in range(count):
        summary = cf.fit_hazard(
            link_and_call(render_null_colony(seed), runner), runner=runner
        ).summary
        false_positives += bool(summary["selected"])
        print(seed, summary["events"], summary["at_risk"], summary["selected"], flush=True)
    print(f"An effect was selected in {false_positives} of {count} null colonies.")


if __name__ == "__main__":
    main()
