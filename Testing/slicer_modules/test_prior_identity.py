import pydicom
import slicer

import lesioncad
from lesioncad.slicer_common.scene import volumes
from Testing.helpers.dicom_files import write_dicom_series
from Testing.helpers.doc_examples import create_abdomen
from Testing.slicer_modules.liver_cases import create_liver_case


def load_series(directory, ct, birth_date):
    files = write_dicom_series(directory, ct, PatientBirthDate=birth_date)
    files_by_uid = {pydicom.dcmread(file).SOPInstanceUID: str(file) for file in files}
    slicer.dicomDatabase._files.update(files_by_uid)
    volume = volumes.addVolumeNode(lesioncad.read_ct(directory), directory.name)
    volume.SetAttribute("DICOM.instanceUIDs", " ".join(files_by_uid))
    return volume


def test_prior_with_same_id_and_different_birth_date_is_rejected(liver_user, tmp_path):
    ct, liver, tumours = create_abdomen()
    prior_volume = load_series(tmp_path / "prior", ct, "19500102")
    case = create_liver_case(liver_user, load_series(tmp_path / "current", ct, "19850102"), liver, tumours)
    liver_user.select_node(liver_user.panel.priorSection.ui.priorSelector, prior_volume)
    assert "birth date differs" in liver_user.ui.messageLabel.text
    assert liver_user.logic.getPrior(case) is None
    assert "1985-01-02" not in case.node.GetParameter("Findings")
