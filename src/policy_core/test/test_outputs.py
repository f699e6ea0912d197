import pytest

from policy_core.errors import UnderstudyError
from policy_core.files.outputs import stage_output


def write_output(directory, text, raises_error=False, **options):
    with stage_output(directory, marker="marker", **options) as staging_directory:
        staging_directory.mkdir()
        (staging_directory / "marker").write_text(text)
        if raises_error:
            raise OSError("No space left on device")


def test_failed_write_preserves_the_previous_output(tmp_path):
    write_output(tmp_path / "output", "old")
    with pytest.raises(OSError):
        write_output(tmp_path / "output", "new", raises_error=True, overwrite=True)
    assert [(path.name, (path / "marker").read_text()) for path in tmp_path.iterdir()] == [("output", "old")]
    write_output(tmp_path / "output", "new", overwrite=True)
    assert [(path.name, (path / "marker").read_text()) for path in tmp_path.iterdir()] == [("output", "new")]


def test_replacement_needs_overwrite_and_the_marker_and_no_input_inside(tmp_path):
    write_output(tmp_path / "output", "old")
    with pytest.raises(UnderstudyError, match="--overwrite"):
        write_output(tmp_path / "output", "new")
    with pytest.raises(UnderstudyError, match="has no marker"):
        write_output(tmp_path, "new", overwrite=True)
    with pytest.raises(UnderstudyError, match="holds the input"):
        write_output(tmp_path / "output", "new", overwrite=True, inputs=[tmp_path / "output/bag"])
    assert (tmp_path / "output/marker").read_text() == "old"


def test_staging_directory_of_a_killed_run_is_removed_but_not_of_a_running_one(tmp_path):
    (tmp_path / ".output.partial-killed/output").mkdir(parents=True)
    with stage_output(tmp_path / "output", overwrite=True, marker="marker") as staging_directory:
        staging_directory.mkdir()
        write_output(tmp_path / "output", "concurrent")
        assert staging_directory.exists()
    assert [path.name for path in tmp_path.iterdir()] == ["output"]


def test_replacement_preserves_unmanaged_entries(tmp_path):
    write_output(tmp_path / "output", "old")
    (tmp_path / "output/docs").mkdir()
    for name in "docs/user.txt", "stale":
        (tmp_path / "output" / name).write_text(name)
    write_output(tmp_path / "output", "new", overwrite=True, managed_names=["marker", "stale"])
    assert sorted(path.read_text() for path in tmp_path.rglob("*") if path.is_file()) == ["docs/user.txt", "new"]
