"""The `cellfate plan` command."""

import argparse
from functools import partial

from napari_cellfate.cli.options import add_settings, build_settings
from napari_cellfate.cli.running import add_output, add_scheduler, run_and_save
from napari_cellfate.simulate.settings import PlanSettings


def configure_parser(parser: argparse.ArgumentParser) -> None:
    add_output(parser)
    add_scheduler(parser)
    add_settings(parser, PlanSettings, "the study")


def run_command(arguments: argparse.Namespace) -> None:
    from napari_cellfate.simulate.planner import PlanResult, plan_study

    run_and_save(
        arguments, PlanResult, partial(plan_study, build_settings(arguments, PlanSettings))
    )
