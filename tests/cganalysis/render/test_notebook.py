import pandas as pd
import pytest

import cganalysis
from tests.support.reports import HOSTILE, factorial, text_of


def test_a_frame_gives_what_its_file_would(tmp_path, drafts):
    frame = factorial().assign(dataset=HOSTILE[0])
    frame.to_csv(tmp_path / "runs.csv", index=False)
    from_file = cganalysis.load_results(tmp_path / "runs.csv")
    pd.testing.assert_frame_equal(cganalysis.load_results(frame).frame, from_file.frame)
    assert cganalysis.load_results(frame.set_index("seed")).frame["seed"].tolist() == frame["seed"].tolist()
    pages = [cganalysis.write_report(source, tmp_path / name) for name, source in {"a": frame, "b": from_file}.items()]
    assert "Dose-response" in text_of(pages[0]) == text_of(pages[1])
    with pytest.raises(cganalysis.InputError, match="frame, row 2"):
        cganalysis.load_results(frame.assign(em=[0.5, -1] * 20))


def test_a_notebook_shows_findings_and_figures_with_no_script(drafts):
    frame = pd.concat([factorial().assign(dataset=name) for name in HOSTILE[:2]])
    shown, means = cganalysis.show(frame)._repr_html_(), cganalysis.load_results(frame)._repr_html_()
    assert all(part in shown for part in ("Dose-response", "<img", "&lt;script&gt;"))
    assert "<script" not in shown + means
    assert "Means of 80 finished runs" in means
