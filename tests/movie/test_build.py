import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from random_tracks import generate_track_tables, get_links

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.movie.build import build_movie_from_links, movie_from_tracks


def build_graph(table):
    """Detections and their links, by brute force."""
    graph = nx.DiGraph()
    tracks = dict(list(table.sort_values("frame").groupby("track_id")))
    for rows in tracks.values():
        parent = rows["parent_id"].iloc[0]
        nx.add_path(graph, [*([tracks[parent].index[-1]] if pd.notna(parent) else []), *rows.index])
    return graph


def build_table(*rows):
    """From (track, parent, first frame, last frame)."""
    cells = [(f, t, p, t, 0) for t, p, first, last in rows for f in range(first, last + 1)]
    return pd.DataFrame(cells, columns=["frame", "track_id", "parent_id", "x", "y"])


@given(generate_track_tables())
def test_cells_are_the_unbranched_paths_of_the_graph(table):
    movie, graph = movie_from_tracks(table), build_graph(table)
    row = table.reset_index().set_index("name")["index"][movie.measurements["name"]].to_numpy()
    linked = np.flatnonzero(movie.previous >= 0)
    assert set(zip(row[movie.previous[linked]], row[linked], strict=True)) == set(graph.edges)
    assert (movie.previous < np.arange(len(table))).all()
    forks = [node for node in graph if graph.out_degree(node) > 1]
    assert movie.info()["divisions"] == len(forks)
    assert movie.cells["lineage"].nunique() == nx.number_weakly_connected_components(graph)
    depth = [len(nx.ancestors(graph, node) & set(forks)) for node in row[movie.first_rows]]
    assert movie.cells["generation"].tolist() == depth
    graph.remove_edges_from(list(graph.out_edges(forks)))
    assert len(movie.cells) == nx.number_weakly_connected_components(graph)


@given(generate_track_tables())
def test_neither_row_order_nor_the_links_direction_matters(table):
    movie = movie_from_tracks(table)
    assert movie_from_tracks(table[::-1]).fingerprint == movie.fingerprint
    source, target = np.array(build_graph(table).edges, int).reshape(-1, 2).T
    twice = build_movie_from_links(table, np.r_[target, source], np.r_[source, target])
    assert get_links(twice) == get_links(movie)


def test_a_merge_is_kept_and_ends_one_of_its_cells():
    movie = movie_from_tracks(
        build_table((1, None, 0, 1), (9, None, 0, 1), (2, None, 2, 3)), graph={2: [9, 1]}
    )
    assert movie.cells["ending"].tolist() == ["movie ended", "merged"]
    assert movie.detections["track_id"].to_numpy()[movie.merges].tolist() == [[9, 2]]


def test_mothers_may_keep_their_ids_if_all_do():
    budding = build_table((1, None, 0, 9), (2, 1, 3, 9), (3, 1, 6, 9), (4, 2, 7, 9))
    movie = movie_from_tracks(budding)
    assert (movie.info()["cells"], movie.info()["divisions"]) == (7, 3)
    assert movie.frame[movie.last_rows[movie.cells["daughters"] == 2]].tolist() == [2, 5, 6]
    with pytest.raises(CellfateError, match="track 3 starts in frame 2"):
        movie_from_tracks(build_table((1, None, 0, 3), (2, 1, 4, 9), (3, 1, 2, 9)))


def test_a_cycle_is_reported_with_its_tracks():
    with pytest.raises(CellfateError, match="tracks 1, 2 are their own ancestors"):
        movie_from_tracks(build_table((1, 2, 0, 1), (2, 1, 2, 3), (3, 2, 4, 5)))


def test_time_must_advance():
    with pytest.raises(CellfateError, match="does not advance after frames 1"):
        movie_from_tracks(build_table((1, None, 0, 2)).assign(time=[0, 2, 1]))
