import os

import pytest

pytest_plugins = ["tests.support.loopback", "tests.support.browser"]

# A translation stores the English outputs, so nbval leaves it to tests/test_editions.py.
collect_ignore_glob = ["notebooks/*/*.ipynb", "solutions/*/*.ipynb"]


def pytest_collectstart(collector):
    """nbval compares HTML too. A plot's pixels vary with the machine, and the map with what its user has solved."""
    if hasattr(collector, "sanitize_patterns"):
        collector.sanitize_patterns[r' width="\d+" src="data:image/png;base64,[^"]*"'] = ""
        collector.sanitize_patterns['(?s)<div class="course-progress">.*'] = "the map"


@pytest.hookimpl(tryfirst=True)  # before xdist reads the groups
def pytest_collection_modifyitems(items):
    """Give each file to one xdist worker, and run the browser tests together so that they share one window."""
    items.sort(key=lambda item: not item.get_closest_marker("browser"))
    for item in items:
        group = "browser" if item.get_closest_marker("browser") else f"{item.path.parent.name}/{item.path.stem}"
        item.add_marker(pytest.mark.xdist_group(group))
        # Lesson 15 would download its data, and the tests use no network.
        if item.path.match("15_*.ipynb") and not os.environ.get("COURSE_DATA_DIR"):
            item.add_marker(
                pytest.mark.skip("needs the public data sets: set COURSE_DATA_DIR (see docs/benchmarks.md)")
            )
