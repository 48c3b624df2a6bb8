import pytest

from nextrow import NextrowError
from nextrow.io.files import replacing


def write(path, text):
    with replacing(path) as draft:
        draft.write_text(text)


def test_our_own_file_is_replaced(tmp_path):
    write(tmp_path / "new" / "a.csv", "one")
    write(tmp_path / "new" / "a.csv", "two")
    assert (tmp_path / "new" / "a.csv").read_text() == "two"


@pytest.mark.parametrize("was_ours", [False, True])
def test_a_file_that_the_user_wrote_or_edited_is_kept(tmp_path, was_ours):
    path = tmp_path / "a.csv"
    if was_ours:
        write(path, "ours")
    path.write_text("theirs")
    with pytest.raises(NextrowError, match="not as nextrow wrote it"):
        write(path, "ours again")
    assert path.read_text() == "theirs"


def test_a_failed_write_leaves_nothing(tmp_path):
    def fail():
        with replacing(tmp_path / "new" / "a.csv") as draft:
            draft.write_text("half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail()
    assert list(tmp_path.iterdir()) == []
