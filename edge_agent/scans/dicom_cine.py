"""A DICOM cine series as a stack of slices. Import this only once `is_dicom` says so."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from edge_agent.errors import Rejected, Ungradable
from edge_agent.scans.dicom import (
    MAX_FRAMES,
    count_frames,
    held_bytes,
    open_dataset,
    read_frames,
    rejecting_damage,
)
from edge_agent.scans.finding import MAX_SERIES_BYTES, read_scan
from edge_agent.scans.nifti import MAX_VOXELS, TOO_MANY_VOXELS, Cine
from edge_agent.scans.scan import Source

_SAME_SLICE_MM = 0.5
_SHORTEST_SYSTOLE_MS = 150
_NOT_A_STACK = "This is not one stack of parallel MRI slices. Send the short-axis cine series."
_INCOMPLETE = "The series is incomplete: {}. Send all of its files again."


@dataclass(frozen=True)
class _Plane:
    orientation: NDArray[np.float64]
    position: NDArray[np.float64]
    spacing: tuple[float, float]
    time: tuple[float, float]
    """After the R wave; then the image's number, for a series that gives no times."""
    rescale: tuple[float, float]

    @property
    def depth(self) -> float:
        return float(np.cross(self.orientation[:3], self.orientation[3:]) @ self.position)


def stacks(files: Sequence[Source]) -> list[list[Source]]:
    """One study's files by series; series of one slice each are joined where they lie parallel."""
    series: dict[Hashable, list[Source]] = defaultdict(list)
    places: dict[Hashable, set[tuple[Hashable, int]]] = defaultdict(set)
    for file in files:
        uid = None
        try:
            dataset = open_dataset(read_scan(file), pixels=False)
            with rejecting_damage():
                uid = str(dataset.get("SeriesInstanceUID"))
                for plane in _planes(dataset):
                    geometry = (*plane.orientation.round(2), *plane.spacing, dataset.Rows, dataset.Columns)
                    places[uid].add((geometry, round(plane.depth)))
        except (Rejected, Ungradable):
            pass  # reading its series will say what is wrong
        series[uid].append(file)
    joined: dict[Hashable, list[Source]] = defaultdict(list)
    for key, members in series.items():
        joined[places[key].pop()[0] if len(places[key]) == 1 else key] += members
    return list(joined.values())


def read_dicom_cine(files: Sequence[bytes]) -> Cine:
    opened, size = [], 0
    for dataset in map(open_dataset, files):
        if (size := size + held_bytes(dataset)) > MAX_SERIES_BYTES:
            raise Rejected(TOO_MANY_VOXELS)
        opened.append(dataset)
    with rejecting_damage():
        # An image that was sent twice counts once.
        datasets = list({(str(d.get("SOPInstanceUID")), d.get("PixelData")): d for d in opened}.values())
        first = datasets[0]
        if sum(count_frames(d) * d.Rows * d.Columns for d in datasets) > MAX_VOXELS:
            raise Rejected(TOO_MANY_VOXELS)
        if sum(map(count_frames, datasets)) > MAX_FRAMES:
            raise Rejected(
                f"The series is over the limit of {MAX_FRAMES:,} frames. Send only the cine stack."
            )
        shared = ("Modality", "PatientID", "StudyInstanceUID", "Rows", "Columns", "SamplesPerPixel")
        if first.get("Modality") != "MR" or any(
            d.get(tag) != first.get(tag) for d in datasets for tag in shared
        ):
            raise Ungradable(_NOT_A_STACK)
        planes = [plane for dataset in datasets for plane in _planes(dataset)]
        order, slice_mm = _arrange(planes)
        _require_stated_images(datasets, order.shape[1])
        images = [image for dataset in datasets for image in _images(dataset)]
        if len(images) != len(planes):  # some frames have no place of their own
            raise Ungradable(_NOT_A_STACK)
        frames = np.array(
            [[images[n] * planes[n].rescale[0] + planes[n].rescale[1] for n in phase] for phase in order.T]
        )
        metres, kilograms = (float(first.get(tag) or 0) for tag in ("PatientSize", "PatientWeight"))
        return Cine(frames, planes[0].spacing, slice_mm, 100 * metres or None, kilograms or None)


def _images(dataset: Dataset) -> NDArray[np.float32]:
    values, colours = read_frames(dataset)
    if not colours.startswith("MONOCHROME"):
        raise Ungradable(_NOT_A_STACK)
    return values.astype(np.float32) * (-1 if colours == "MONOCHROME1" else 1)


def _planes(dataset: Dataset) -> Iterator[_Plane]:
    """A classic file is one image. An enhanced one holds many, with their tags in functional groups."""
    shared = dataset.get("SharedFunctionalGroupsSequence") or []
    for number, own in enumerate(dataset.get("PerFrameFunctionalGroupsSequence") or [Dataset()]):
        groups = [g.value[0] for groups in (own, *shared) for g in groups if g.VR == "SQ" and g.value]

        def tag(keyword: str, groups: list[Dataset] = groups) -> Any:
            return next((g[keyword].value for g in (*groups, dataset) if keyword in g), None)

        geometry = [tag(name) for name in ("ImageOrientationPatient", "ImagePositionPatient", "PixelSpacing")]
        if not all(geometry):
            raise Ungradable("The images do not give their position and pixel spacing. Export the originals.")
        time = tag("NominalCardiacTriggerDelayTime") or tag("TriggerTime") or 0
        yield _Plane(
            np.array(geometry[0], float),
            np.array(geometry[1], float),
            (float(geometry[2][0]), float(geometry[2][1])),
            (float(time), float(dataset.get("InstanceNumber") or 0) + number),
            (float(tag("RescaleSlope") or 1), float(tag("RescaleIntercept") or 0)),
        )


def _arrange(planes: Sequence[_Plane]) -> tuple[NDArray[np.intp], float]:
    """The images' indices by slice and phase, and the distance between slices."""
    geometries = np.array([[*plane.orientation, *plane.spacing] for plane in planes])
    if not np.ptp(geometries, axis=0).max() < 0.01:
        raise Ungradable(_NOT_A_STACK)
    depths = np.array([plane.depth for plane in planes])
    deeper = depths.argsort()
    slices = np.split(deeper, np.flatnonzero(np.diff(depths[deeper]) > _SAME_SLICE_MM) + 1)
    if len(slices) < 2:
        raise Ungradable(_NOT_A_STACK)
    if len({len(images) for images in slices}) > 1:
        raise Ungradable(_INCOMPLETE.format("some slices have more images than others"))
    gaps = np.diff([depths[images].mean() for images in slices])
    if gaps.max() > 1.2 * gaps.min():
        raise Ungradable(_INCOMPLETE.format("a slice is missing"))
    if 0 < np.ptp([planes[n].time[0] for n in slices[0]]) < _SHORTEST_SYSTOLE_MS:
        raise Ungradable(_INCOMPLETE.format("its phases end before end-systole"))
    return np.array([sorted(images, key=lambda n: planes[n].time) for images in slices]), float(gaps.mean())


def _require_stated_images(datasets: Sequence[Dataset], phases: int) -> None:
    """Whole slices at either end, or whole phases, leave no gap: only the scanner's own counts show them."""
    first, images = datasets[0], sum(map(count_frames, datasets))
    if phases < int(first.get("CardiacNumberOfImages") or 0):
        raise Ungradable(_INCOMPLETE.format("some phases of the heartbeat are missing"))
    if images < int(first.get("ImagesInAcquisition") or 0):
        raise Ungradable(_INCOMPLETE.format("it has fewer images than the scanner made"))
