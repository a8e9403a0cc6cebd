from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import bayescat as bc

ROWS = [
    ["subject", "x", "category", "response"],
    ["007", "0.1", "1", "1"],
    ["7", "-2.25", "", "2"],
    ["NA", "3", "2", "1"],
]
CLEAN = "".join(",".join(row) + "\n" for row in ROWS)


def read(text, **options):
    Path("data.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return bc.read_trials("data.csv", ["x"], **options)


def assert_clean(trials):
    assert (trials.subjects, trials.labels) == (("007", "7", "NA"), (1, 2))
    assert trials.stimuli.ravel().tolist() == [0.1, -2.25, 3]
    assert (trials.category_index.tolist(), trials.counts.argmax(axis=1).tolist()) == ([0, -1, 1], [0, 1, 0])


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
@given(
    separator=st.sampled_from([",", ";", "\t"]),
    decimal_comma=st.booleans(),
    top=st.sampled_from(["", "\ufeff", "Experiment 1, pilot; x\n\n", "sep=;\n"]),
    case=st.sampled_from([str.lower, str.upper, str.title]),
    cell=st.sampled_from(["{}", " {} ", '"{}"']),
    newline=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    trailing=st.booleans(),
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(
    separator, decimal_comma, top, case, cell, newline, trailing
):
    rows = [[case(name) for name in ROWS[0]], *ROWS[1:], [""] * 4]
    if decimal_comma and separator != ",":
        rows = [[text.replace(".", ",") for text in row] for row in rows]
    lines = [separator.join(map(cell.format, row)) + separator * trailing for row in rows]
    assert_clean(read(top + newline.join(lines)))


def test_a_file_without_a_header_takes_column_names():
    assert_clean(read("  007   0.1 1  1\n    7 -2.25 NA 2\n   NA     3 2  1\n", columns=ROWS[0]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (CLEAN.splitlines()[0], "no trials"),
        (CLEAN.replace("response", "resp"), "no column 'response'.*'resp'"),
        (CLEAN.replace("0.1", "0,1"), "line 2 has another number"),
        (CLEAN + "8,1\n", "line 5 has another number"),
        ("title\n\n" + CLEAN.replace("-2.25", "oops"), "'oops' in line 5"),
        (CLEAN.replace(",", ";").replace(";3;", ";1,000;"), "'1,000' in line 4"),
        (CLEAN.replace("subject", "x"), "more than one column called 'x'"),
        (CLEAN.encode("utf-16"), "Save it as 'CSV UTF-8'"),
    ],
)
def test_what_is_ambiguous_gets_a_message_that_names_the_cause(text, message):
    with pytest.raises(bc.DataError, match=message):
        read(text)


def test_files_without_a_subject_column_are_named_by_their_file():
    for name in ("p1", "p2"):
        Path(f"{name}.csv").write_text("x,category,response\n1,A,A\n2,B,A\n")
    assert bc.read_trials("p*.csv", ["x"]).subjects == ("p1", "p2")
    with pytest.raises(bc.DataError, match="listed twice"):
        bc.read_trials(["p1.csv", "p*.csv"], ["x"])
    with pytest.raises(bc.DataError, match="No file matches"):
        bc.read_trials("q*.csv", ["x"])


def test_numbers_are_read_to_the_last_digit():
    trials = bc.example_trials()
    frame = trials.frame.assign(x=np.random.default_rng(0).normal(size=1200))
    assert read(frame.to_csv()).stimuli.ravel().tolist() == frame["x"].tolist()


@pytest.mark.parametrize(("name", "valid"), [("sub_9_data.csv", 896), ("sub_14_data.csv", 862)])
def test_stray_key_codes_in_a_labs_file_are_refused_or_counted(reference, name, valid):
    arguments = reference / "lab_files" / name, ["x", "y"], None, "cat", "resp"
    with pytest.raises(bc.DataError, match="drop_invalid"):
        bc.read_trials(*arguments)
    with pytest.warns(bc.DroppedRowsWarning):
        assert len(bc.read_trials(*arguments, drop_invalid=True)) == valid


def test_a_labs_space_aligned_file(reference):
    columns = ["category", "x", "y", "cue", "response", "rt"]
    assert len(bc.read_trials(reference / "lab_files" / "ii2sub1.txt", ["x", "y"], None, columns=columns)) == 560
