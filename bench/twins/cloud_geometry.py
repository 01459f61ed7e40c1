"""What the loader works out for a view of a cloud (see tasks/contrast/batch.h), by brute force in NumPy."""

import itertools
from typing import Any

import numpy as np

Tables = dict[str, np.ndarray]
RETURN_LEVELS = (1, 2)


def squared_distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.asarray(((a[:, None] - b[None]) ** 2).sum(-1))


def farthest_points(points: np.ndarray, count: int) -> np.ndarray:
    chosen = [0]
    while len(chosen) < count:
        chosen.append(int(squared_distances(points, points[chosen]).min(1).argmax()))
    return points[chosen]


def ball_query(points: np.ndarray, centres: np.ndarray, radius: float, size: int) -> np.ndarray:
    balls = [np.flatnonzero(row < radius**2) for row in squared_distances(centres, points)]
    return np.array([[*ball, *[ball[0]] * size][:size] for ball in balls], np.int32)


def point_tables(points: np.ndarray, design: dict[str, Any]) -> Tables:
    tables = {}
    for level, count in enumerate(design["centres"]):
        radius = design["radii"][level]
        centres = farthest_points(points, count)
        members = ball_query(points, centres, radius, design["neighbours"][level])
        tables[f"offsets.{level}"] = ((points[members] - centres[:, None]) / radius).reshape(-1, 3)
        if level > 0:
            tables[f"members.{level}"] = members.reshape(-1, 1)
        if level - 1 in RETURN_LEVELS:
            squares = squared_distances(points, centres)
            nearest = squares.argsort(1, kind="stable")[:, :3]
            shares = 1 / (np.sqrt(np.take_along_axis(squares, nearest, 1)) + 1e-8)
            tables[f"nearest.{level - 1}"] = nearest.astype(np.int32)
            tables[f"shares.{level - 1}"] = shares / shares.sum(1, keepdims=True)
        points = centres
    return tables


def first_of_each(cells: np.ndarray) -> np.ndarray:
    return np.sort(np.unique(cells, axis=0, return_index=True)[1])


def look_up(sites: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    numbers = {tuple(cell): number for number, cell in enumerate(sites.tolist())}
    return np.array([[numbers.get(tuple(cell), -1) for cell in row] for row in wanted.tolist()], np.int32)


def voxel_tables(views: list[np.ndarray], design: dict[str, Any]) -> Tables:
    """Of views with rows x y z or x y z r g b, end to end. "cells.LEVEL" has each site's view and place."""
    points = np.concatenate(views)
    owners = np.repeat(np.arange(len(views)), [len(view) for view in views])
    cells = np.column_stack([owners, np.floor(points[:, :3] / design["size"]).astype(np.int64)])
    kept = first_of_each(cells)
    tables = {"colours.0": points[kept, 3:] - 0.5 if points.shape[1] > 3 else np.ones((len(kept), 3))}
    around = np.array([(0, *offset) for offset in itertools.product((-1, 0, 1), repeat=3)])
    corners = np.array([(0, *offset) for offset in itertools.product((0, 1), repeat=3)])
    halving = np.array([1, 2, 2, 2])
    sites = cells[kept]
    for level in range(len(design["widths"])):
        if level > 0:
            fine, sites = sites, (sites // halving)[first_of_each(sites // halving)]
            tables[f"children.{level}"] = look_up(fine, sites[:, None] * halving + corners)
            is_corner = ((fine % halving)[:, None] == corners).all(-1)
            tables[f"parents.{level - 1}"] = np.where(is_corner, look_up(sites, fine[:, None] // halving), -1)
        tables[f"cells.{level}"] = sites
        tables[f"ends.{level}"] = np.bincount(sites[:, 0]).cumsum().astype(np.int32)
        tables[f"neighbours.{level}"] = look_up(sites, sites[:, None] + around)
    return tables


def view_tables(views: list[np.ndarray], recipe: dict[str, Any]) -> Tables:
    """For both encoders. Those of PointNet++ have an axis for the views."""
    each = [point_tables(view[:, :3], recipe["points"]) for view in views]
    tables = {name: np.stack([own[name] for own in each]) for name in each[0]}
    return tables | voxel_tables(views, recipe["voxels"])
