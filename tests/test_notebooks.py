import shutil
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from tests.systems.tiny_network import write_network

pytestmark = pytest.mark.slow

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A copy, so that the notebooks share one run and leave nothing in the checkout."""
    copy = shutil.copytree(NOTEBOOKS, tmp_path_factory.mktemp("checkout") / "notebooks")
    write_network(copy / "network.onnx")
    return copy


@pytest.mark.parametrize("name", sorted(path.name for path in NOTEBOOKS.glob("*.ipynb")))
def test_each_notebook_runs_without_warnings_and_draws_a_plot(name, folder):
    notebook = nbformat.read(folder / name, as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells), "commit notebooks cleared"
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": folder}}).execute()
    nbformat.write(notebook, folder / name)  # to look at, under pytest's --basetemp
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert [output.text for output in outputs if "Warning" in output.get("text", "")] == []
    assert any("image/png" in output.get("data", {}) for output in outputs)
