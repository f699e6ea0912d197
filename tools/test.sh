# What `./run test` runs. Arguments go to `colcon test`.
set -eo pipefail
ruff check .
ruff format --check --quiet .
mypy benchmarks launch tools/*.py tools/portable_ros/{unpack.py,portable_commands} testing/plugins/example_plugins \
    $(for package in src/*; do echo "$package/${package#src/}"; done)
lint-imports --no-cache --no-logo

rm -f build/*/pytest.xml
colcon_test() { python -m colcon test --base-paths src --return-code-on-test-failure "$@" || status=$?; }
# The launch tests need the cores, and share a DDS domain, so their packages go one at a time.
launching='camera_ingest|policies|trajectory_smoother'
# With drop_test_deps, no package's tests wait for those of its dependencies.
OMP_NUM_THREADS=1 COLCON_FEATURE_FLAGS=drop_test_deps \
    colcon_test --packages-skip-regex "$launching" --parallel-workers 2 --event-handlers console_cohesion+ "$@"
colcon_test --packages-skip-regex "^(?!$launching)" --executor sequential --event-handlers console_direct+ "$@"
python - <<'PYTHON'
from pathlib import Path
from xml.etree import ElementTree

suites = [suite for path in Path("build").glob("*/pytest.xml") for suite in ElementTree.parse(path).iter("testsuite")]
tests, failures, errors, skipped = (
    sum(int(suite.get(key, 0)) for suite in suites) for key in ("tests", "failures", "errors", "skipped")
)
print(f"{tests - failures - errors - skipped} passed, {failures + errors} failed, {skipped} skipped")
PYTHON
exit "${status:-0}"
