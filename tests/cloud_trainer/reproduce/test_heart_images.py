import numpy as np
import pytest

from cloud_trainer.reproduce import reproduce
from cloud_trainer.reproduce.heart_images.downloads import acdc, printouts
from cloud_trainer.reproduce.heart_images.heads import HEADS, SOFTMAX, WITH, WITHOUT
from cloud_trainer.reproduce.heart_images.mri import DICE, EXPERTS, read_hearts
from cloud_trainer.reproduce.report import Trial
from edge_agent.decision import CARDIAC_DIAGNOSES, ECG_FINDINGS
from edge_agent.errors import DiascreenError
from tests.hearts import phantom, write_nifti


def test_a_quick_run_compares_each_head_with_and_without_che_and_otsu(tmp_path):
    mri, ecg = (table.rows for table in reproduce("heart-images", Trial(tmp_path, quick=True)).tables)
    assert all(
        0 <= rows[way][head][0] <= 1 for rows in (mri, ecg) for way in (WITH, WITHOUT) for head in HEADS
    )
    assert mri[WITH][DICE] != mri[WITHOUT][DICE]
    assert mri[EXPERTS][SOFTMAX][0] >= 0.8
    assert ecg[WITH]["readable"] == [1]
    assert {plot.name for plot in tmp_path.glob("*.svg")} == {"mri.svg", "ecg.svg"}


def test_acdc_is_read_as_it_is_published(tmp_path):
    folder = tmp_path / "ACDC" / "database" / "training" / "patient007"
    folder.mkdir(parents=True)
    card = "ED: 1\nES: 12\nGroup: HCM\nHeight: 184.0\nNbFrame: 30\nWeight: 95.0\n"
    (folder / "Info.cfg").write_text(card)
    images, masks = phantom("HCM")
    for frame, image, mask in zip(("01", "12"), images, masks, strict=True):
        write_nifti(folder / f"patient007_frame{frame}.nii.gz", image)
        write_nifti(folder / f"patient007_frame{frame}_gt.nii.gz", mask)
    (heart,) = read_hearts(acdc(Trial(tmp_path, tmp_path)))
    assert CARDIAC_DIAGNOSES.names[heart.example.label] == "hypertrophic_cardiomyopathy"
    assert np.array_equal(heart.drawn, masks) and heart.cine.height_cm == 184

    (folder / "Info.cfg").write_text(card.replace("HCM", "?"))
    with pytest.raises(DiascreenError, match="five Groups"):
        acdc(Trial(tmp_path, tmp_path))


def test_the_printouts_are_read_as_they_are_published_less_their_repeats(tmp_path):
    folders = [
        "Normal Person ECG Images (284x12=3408)",
        "ECG Images of Patient that have abnormal heartbeat (233x12=2796)",
        "ECG Images of Myocardial Infarction Patients (240x12=2880)",
        "ECG Images of Patient that have History of MI (172x12=2064)",
    ]
    for name, finding in zip(folders, ECG_FINDINGS.names, strict=True):
        (tmp_path / "ecg" / name).mkdir(parents=True)
        for copy in ("page(1).jpg", "page(2).jpg"):
            (tmp_path / "ecg" / name / copy).write_text(finding)
    pages = printouts(Trial(tmp_path, tmp_path))
    assert sorted((page.label, page.file.read_text()) for page in pages) == list(
        enumerate(ECG_FINDINGS.names)
    )
