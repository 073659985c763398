# shellcheck shell=bash
# The Python package, built as `pip install` builds it and tested outside the checkout.
need python3-venv
package=$PWD/crates/python
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# The tools stay between runs; the package is installed afresh.
tools=$PWD/target/python
[[ -x $tools/bin/pytest ]] || { python3 -m venv "$tools" && "$tools/bin/pip" install -q ruff==0.14.0 mypy==1.18.2 numpy pytest; }
"$tools/bin/pip" wheel -q --no-deps --wheel-dir "$work" "$package"
# Its searches are compared with the program's.
cargo build --locked --release -p hwtally-cli
export HWTALLY_PROGRAM=$PWD/target/release/hwtally

cd "$work" || exit
python3 -m venv --without-pip venv
"$tools/bin/pip" --python venv/bin/python install -q --no-index ./hwtally-*-abi3-*.whl
export PYTHONDONTWRITEBYTECODE=1
venv/bin/python -c 'import hwtally; hwtally.HeatMap(1, 1, "wall-time")._repr_png_()' # without NumPy
PYTHONPATH=$("$tools/bin/python" -c 'import site; print(*site.getsitepackages(), sep=":")')
export PYTHONPATH
venv/bin/python -m pytest -q "$package/tests"
# The stubs against the compiled module.
venv/bin/python -m mypy.stubtest hwtally._native
