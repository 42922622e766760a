import pytest

from napari_mmseg.files.plate_map import read_plate_map

LIST = 'Well{0}Drug{0}Dose\r\nA1{0}none{0}0\r\nb03{0}"5 µM, ""old"""{0}{1}\r\n{0}{0}\r\n'


def row_of(tmp_path, data, name="x", **said):
    (tmp_path / "map.csv").write_bytes(data if isinstance(data, bytes) else data.encode())
    return read_plate_map(tmp_path / "map.csv").row_of([name], said)


@pytest.mark.parametrize(
    ("data", "dose"),
    [
        (LIST.format(",", "0.5").encode("utf-8-sig"), "0.5"),
        (LIST.format(";", "0,5").encode("cp1252"), "0,5"),
        (LIST.format("\t", "0,5").encode("utf-16"), "0,5"),
        ("sep=;\r\n" + LIST.format(";", "0,5"), "0,5"),
        (LIST.format(",", "0.5").replace("\r\n", "\r"), "0.5"),
        ("My plate,,,,\r\n,,,,\r\n" + "".join(f",{line},\n" for line in LIST.format(",", "1").splitlines()), "1"),
        ('Row,Column,Drug,Dose\n1,1,none,0\n2,3,"5 µM, ""old""",1', "1"),
        ('Drug,1,2,3\nA,none,,\nB,,,"5 µM, ""old"""\n,,,\nDose,1,2,3\nA,0,0,0\nB,1,2,3', "3"),
    ],
)
def test_every_way_to_save_a_map_gives_the_same_rows(tmp_path, data, dose):
    assert row_of(tmp_path, data, well="B03") == {"Drug": '5 µM, "old"', "Dose": dose}
    assert row_of(tmp_path, data, well="A01") == {"Drug": "none", "Dose": "0"}
    assert row_of(tmp_path, data, well="C01") is None


def test_a_grid_without_a_name_gives_the_condition(tmp_path):
    assert row_of(tmp_path, ";1;2\nA;10;20\nB;30;40\n", well="B01") == {"condition": "30"}


def test_rows_go_by_file_and_by_plate(tmp_path):
    assert row_of(tmp_path, "File name,group\nC:\\data\\One.TIF,wt\ntwo,ko", "one.tif") == {"group": "wt"}
    plates = "plate,well,group\n1,A1,wt\n2,A1,ko"
    assert row_of(tmp_path, plates, well="A01", plate="02") == {"group": "ko"}
    with pytest.raises(ValueError, match="rows that differ"):
        row_of(tmp_path, plates, well="A01")


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"PK\x03\x04\x14\0\0\0", "save it as CSV"),
        ("", "needs a column"),
        ("sample,drug\na,b", "needs a column"),
        ("well,drug,drug\nA1,a,b", "two columns named drug"),
        ("well,drug\n1.00E+02,a", "whose well is"),
        (",1\nA,x\n,1\nA,y", "several grids"),
    ],
)
def test_a_bad_map_names_its_fault(tmp_path, data, words):
    with pytest.raises(ValueError, match=words):
        row_of(tmp_path, data, well="A01")
