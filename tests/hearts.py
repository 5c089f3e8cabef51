"""Synthetic ECG printouts, cine MRI stacks and clinical tables."""

import nibabel
import numpy as np
from pydicom import Dataset, FileMetaDataset, uid

from cloud_trainer.demo.synthetic_hearts import HEARTS, PIXEL_MM, SLICE_MM, encoded, phantom, printout

__all__ = ["HEARTS", "encoded", "phantom", "printout"]

HEADER = "age,sex,cp,trestbps,chol,fbs,restecg,thalach,exang,oldpeak,slope,ca,thal"
WELL = "41,0,3,118,205,0,0,176,0,0.2,1,0,3"
ILL = "66,1,4,155,290,0,2,104,1,2.8,2,2,7"


def write_nifti(path, voxels, steps=(PIXEL_MM, PIXEL_MM, SLICE_MM)):
    """From slice, row and column, with or without a phase before them."""
    nibabel.Nifti1Image(voxels.T, np.diag([*steps, 1])).to_filename(path)
    return path


def write_pair(folder, name, images):
    return [write_nifti(folder / f"{name}_{p}.nii.gz", x) for p, x in zip(("ed", "es"), images, strict=True)]


def mr_image(pixels, **tags):
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.set_pixel_data(pixels, "MONOCHROME2", 16)
    shared = {"SOPClassUID": uid.MRImageStorage, "Modality": "MR", "PatientID": "P7"}
    dataset.update(shared | {"StudyInstanceUID": "1.2.3", "SeriesInstanceUID": "1.2.3.4"} | tags)
    return dataset


def write_series(folder, images, series=lambda _: "1.2.3.4", **tags):
    """One file an image, named by slice and phase."""
    folder.mkdir(exist_ok=True)
    for phase, depth in np.ndindex(images.shape[:2]):
        mr_image(
            images[phase, depth],
            SeriesInstanceUID=series(depth),
            ImageOrientationPatient=[1, 0, 0, 0, 1, 0],
            ImagePositionPatient=[0, 0, depth * SLICE_MM],
            PixelSpacing=[PIXEL_MM, PIXEL_MM],
            TriggerTime=800 * phase // len(images),
            **tags,
        ).save_as(folder / f"{depth}-{phase}.dcm", enforce_file_format=True)
    return sorted(folder.iterdir())
