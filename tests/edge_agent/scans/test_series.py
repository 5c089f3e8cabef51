import tarfile
import zipfile

import nibabel
import numpy as np
import pytest
from pydicom import Dataset

from edge_agent import Subject
from edge_agent.errors import Rejected, Ungradable
from edge_agent.scans import find_scans
from edge_agent.scans.kinds import kind_of
from edge_agent.scans.series import gather_series, read_cine
from edge_agent.tasks import task_for
from tests.hearts import PIXEL_MM, SLICE_MM, mr_image, phantom, write_nifti, write_pair, write_series

IMAGES = phantom(squeezes=(0, 0.5, 1))[0]


def cine_of(files):
    (scan,) = gather_series(files)
    return read_cine(scan.read_bytes())


def test_a_file_tells_its_task_and_its_group(tmp_path, photo_files):
    ed, es = map(kind_of, write_pair(tmp_path, "a", IMAGES[:2]))
    first, *_, last = map(kind_of, write_series(tmp_path / "series", IMAGES[:1]))
    assert (ed == es, ed.files, first == last, first.files) == (True, 2, True, None)
    assert ed.group != kind_of(tmp_path / "b_ed.nii").group
    kinds = [ed, first, kind_of("clinic.XLSX"), kind_of(photo_files[0]), kind_of(tmp_path / "absent")]
    assert list(map(task_for, kinds)) == ["cardiac-mri", "cardiac-mri", "heart-risk", None, None]


def test_pairs_are_matched_by_name_and_no_file_is_passed_over(tmp_path):
    a, b = (write_pair(tmp_path, name, IMAGES[:2]) for name in "ab")
    assert [scan.sources for scan in gather_series([a[1], b[0], a[0]])] == [tuple(a), (b[0],)]


def test_a_series_is_the_same_in_any_order_and_with_repeats(tmp_path):
    files = write_series(tmp_path, IMAGES, PatientSize=1.8, PatientWeight=80)
    (one,), (other,) = gather_series(files), gather_series([files[3].read_bytes(), *files[::-1]])
    content = one.read_bytes()
    cine = read_cine(content)
    assert content == other.read_bytes() and one.identify(content, Subject()).patient_id == "P7"
    assert np.array_equal(cine.frames, IMAGES) and (cine.slice_mm, cine.height_cm) == (SLICE_MM, 180)


def test_a_series_for_each_slice_is_one_stack(tmp_path):
    assert np.array_equal(cine_of(write_series(tmp_path, IMAGES, lambda n: f"1.2.{n}")).frames, IMAGES)


def test_an_enhanced_file_holds_a_whole_series(tmp_path):
    def item(**tags):
        dataset = Dataset()
        dataset.update(tags)
        return [dataset]

    frames = [
        item(
            PlanePositionSequence=item(ImagePositionPatient=[0, 0, depth * SLICE_MM]),
            CardiacSynchronizationSequence=item(NominalCardiacTriggerDelayTime=250.0 * phase),
        )[0]
        for phase, depth in np.ndindex(IMAGES.shape[:2])
    ]
    shared = item(
        PlaneOrientationSequence=item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0]),
        PixelMeasuresSequence=item(PixelSpacing=[PIXEL_MM, PIXEL_MM]),
    )
    dataset = mr_image(
        np.vstack(IMAGES), PerFrameFunctionalGroupsSequence=frames, SharedFunctionalGroupsSequence=shared
    )
    dataset.save_as(tmp_path / "all", enforce_file_format=True)
    assert np.array_equal(cine_of([tmp_path / "all"]).frames, IMAGES)


@pytest.mark.parametrize(
    ("lost", "tags"),
    [
        ("3-1.*", {}),
        ("3-*", {}),
        ("0-*", {"ImagesInAcquisition": 24}),
        ("*-2.*", {"CardiacNumberOfImages": 3}),
    ],
    ids=["an image", "a middle slice", "an end slice", "a phase"],
)
def test_an_incomplete_series_is_not_measured(tmp_path, lost, tags):
    with pytest.raises(Ungradable, match="incomplete"):
        cine_of([file for file in write_series(tmp_path, IMAGES, **tags) if not file.match(lost)])


def test_the_first_two_phases_are_not_taken_for_end_diastole_and_end_systole(tmp_path):
    files = write_series(tmp_path, IMAGES[[0, 1] * 4, :4])
    with pytest.raises(Ungradable, match="incomplete"):
        cine_of([file for file in files if file.match("*-[01].*")])


def test_a_zip_of_two_patients_phases_is_no_pair(tmp_path):
    with zipfile.ZipFile(tmp_path / "scan.zip", "w") as archive:
        for name, image in zip(("a_ed.nii", "b_es.nii"), IMAGES[:2], strict=True):
            archive.write(write_nifti(tmp_path / name, image), name)
    with pytest.raises(Ungradable, match="not one"):
        cine_of([tmp_path / "scan.zip"])


def test_slices_may_lie_along_any_axis_and_in_any_unit(tmp_path):
    image = nibabel.Nifti2Image(IMAGES.transpose(1, 3, 2, 0), np.diag([0.01, 0.002, 0.003, 1]))
    image.header.set_xyzt_units("meter")
    image.to_filename(tmp_path / "cine.nii")
    cine = cine_of([tmp_path / "cine.nii"])
    assert np.array_equal(cine.frames, IMAGES) and (*cine.spacing, cine.slice_mm) == pytest.approx((3, 2, 10))


@pytest.mark.parametrize("name", ["cine.nii", "cine.nii.gz"])
def test_a_volume_that_is_cut_short_is_rejected(tmp_path, name):
    with pytest.raises(Rejected, match="whole NIfTI"):
        read_cine(write_nifti(tmp_path / name, IMAGES).read_bytes()[:-4])


def test_a_real_scanners_series_opens(data, tmp_path):
    with tarfile.open(data / "sunnybrook" / "SCD0000301.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    assert cine_of(find_scans([tmp_path / "dicom"])).frames.shape == (20, 10, 256, 256)
