import re
from pathlib import Path

import numpy as np
import pytest

from snapstream.errors import InputError
from trainer.graph.graph import Graph
from trainer.teachers import FixedEmbeddings, choose_teacher


def test_an_object_with_a_teach_method_is_a_teacher():
    teacher = FixedEmbeddings(np.eye(3))
    assert choose_teacher(teacher) is teacher
    np.testing.assert_array_equal(teacher.teach(Graph(np.ones((3, 1))), 2, 0).embeddings, np.eye(3))


@pytest.mark.parametrize("teacher", ["Auto", None, object(), FixedEmbeddings])
def test_anything_else_is_refused(teacher):
    with pytest.raises(InputError, match="is not a teacher"):
        choose_teacher(teacher)


@pytest.mark.parametrize("teacher", ["snapkg", FixedEmbeddings(np.eye(2))])
def test_only_auto_takes_a_guide(teacher):
    with pytest.raises(InputError, match="Only the auto teacher"):
        choose_teacher(teacher, [0, 1])


@pytest.mark.parametrize(
    ("embeddings", "message"),
    [
        (np.ones(3), "a matrix of numbers"),
        (np.full((3, 2), "a"), "a matrix of numbers"),
        (np.full((3, 2), np.nan), "NaN or infinite"),
        (np.ones((2, 2)), "2 rows and the graph has 3"),
    ],
)
def test_unusable_embeddings_are_refused(embeddings, message):
    with pytest.raises(InputError, match=message):
        FixedEmbeddings(embeddings).teach(Graph(np.eye(3)), 2, 0)


def test_the_method_page_runs():
    page = (Path(__file__).parents[2] / "docs" / "method.md").read_text()
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert names["fit"].model.communities == 4
