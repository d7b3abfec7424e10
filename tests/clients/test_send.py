import numpy as np
import pytest

from snapstream.files.tables import CHUNK_ROWS


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "new.csv").write_text("id,size,age\n007,1,2\nNA,3,4\n")


def test_edges_are_sent_with_entities_or_alone(system, tmp_path):
    (tmp_path / "typed.csv").write_text(
        "\ufeffOur edges\r\nHead;Predicate;Tail\r\n007;cites;NA\r\n\r\nNA;likes;Zoë\r\n"
    )
    (tmp_path / "pairs.tsv").write_text("source\ttarget\n1e5\t007\n")
    assert "2 entities" in (printed := system.run("send", "new.csv", "--edges", "typed.csv").stdout)
    assert printed.endswith(f"and 2 edges to {system.topic('edges')}.\n")
    system.run("send", "--edges", "pairs.tsv")
    assert sorted(tuple(each.fields.values()) for each in system.read("edges")) == [
        ("007", "cites", "NA"),
        ("1e5", "link", "007"),
        ("NA", "likes", "Zoë"),
    ]
    assert system.count("entities") == 2


def test_nothing_is_sent_from_files_with_a_mistake_however_far_down(system, tmp_path):
    count = 10 * CHUNK_ROWS
    np.save("late-nan.npy", np.append(np.ones(count), np.nan)[:, None])
    (tmp_path / "repeat.csv").write_text(
        "id,size\n" + "".join(f"entity {row % count},1\n" for row in range(count + 1))
    )
    (tmp_path / "gap.csv").write_text("source,target\n" + "an entity,another one\n" * count + "a,\n")
    (tmp_path / "unknown.csv").write_text("paper,kind,author\na,by,b\n")
    for arguments, cause in [
        (["late-nan.npy"], f"[{count}, 0] is NaN"),
        (["repeat.csv"], f"line {count + 2}: the id 'entity 0' is repeated"),
        (["new.csv", "--edges", "gap.csv"], f"line {count + 2}: the target is empty"),
        (["--edges", "unknown.csv"], "add source,relation,target"),
        ([], "give a FEATURES file"),
    ]:
        assert cause in system.run("send", *arguments, check=False).stderr
    assert (system.count("entities"), system.count("edges")) == (0, 0)
