import re
import shutil
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]


def test_the_python_examples_run(trapezoids, trained_run, tmp_path):
    # The first example is the shared run's config, so it resumes that run at its end in place of training again.
    names = {"DATA": trapezoids, "RUN": shutil.copytree(trained_run, tmp_path / "run"), "__name__": __name__}
    for example in re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(), re.DOTALL):
        exec(example, names)
    assert names["metrics"]["ap50"] > 0.95
    assert names["found"].count == 1
    assert len(names["batch"]) == 4
    assert np.mean(names["losses"][-10:]) < 0.8 * np.mean(names["losses"][:10])
    assert names["detections"].quads.shape == (8, 50, 4, 2)


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", re.sub(r"(?s)```.*?```", "", page.read_text())):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
