from .common.errors import Cancelled as Cancelled
from .common.errors import CellfateError as CellfateError
from .common.runner import Runner as Runner
from .movie.build import movie_from_tracks as movie_from_tracks
from .movie.calibration import Calibration as Calibration
from .movie.movie import Movie as Movie
