"""What is particular to Firefox. `pytest e2e/test_ops.py --browser firefox` runs the op cases there."""

from pathlib import Path
from tempfile import gettempdir

import pytest

import webpte


def test_a_missing_firefox_is_named():
    with pytest.raises(webpte.Error, match=r"/no/firefox is not an executable file.*WEBPTE_FIREFOX"):
        webpte.Browser(engine="firefox", executable="/no/firefox")


@pytest.mark.slow
def test_a_read_back_does_not_wait_for_the_poll_and_no_profile_is_left(js_in):
    before = set(Path(gettempdir()).glob("webpte-firefox-*"))
    with webpte.Browser(engine="firefox") as firefox:
        assert firefox.version.startswith("Firefox")
        [profile] = set(Path(gettempdir()).glob("webpte-firefox-*")) - before
        median = js_in(
            firefox,
            """
            const [model, times] = [await load($affine), []];
            for (let i = 0; i < 41; i++) {
              const start = performance.now();
              await model.run([1, 2, 3, 4], [10, 20]);
              times.push(performance.now() - start);
            }
            return times.sort((a, b) => a - b)[20];""",
        )
    print(f"median run: {median} ms")
    assert median < 25  # a quarter of the poll
    assert not profile.exists()
