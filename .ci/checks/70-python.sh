# shellcheck shell=bash
# The Python package, built as `pip install` builds it and tested outside the checkout.
need python3-venv
. .ci/python.sh
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
install_package "$work/venv"
# Its searches are compared with the program's.
cargo build --locked --release -p hwtally-cli
export HWTALLY_PROGRAM=$PWD/target/release/hwtally

cd "$work" || exit
export PYTHONDONTWRITEBYTECODE=1
venv/bin/python -c 'import hwtally; hwtally.HeatMap(1, 1, "wall-time")._repr_png_()' # without NumPy
add_tools
venv/bin/python -m pytest -q "$package/tests"
# The stubs against the compiled module.
venv/bin/python -m mypy.stubtest hwtally._native
