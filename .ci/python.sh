# shellcheck shell=bash
# For the checks that need Python's tools, or the package. Source it in the checkout.
tools=$PWD/target/python
package=$PWD/crates/python

# The tools stay between runs. Two checks may come here at once.
mkdir -p "$tools"
# shellcheck disable=SC2016 # the inner shell expands it
flock "$tools" bash -ec '[[ -x $0/bin/pytest && -x $0/bin/py.test-benchmark ]] && exit
    python3 -m venv "$0"
    "$0/bin/pip" install -q ruff==0.14.0 mypy==1.18.2 numpy pytest pytest-benchmark pytest-xdist' "$tools"

# install_package FOLDER: makes a virtualenv with only the package, built as `pip install` builds it.
install_package() {
    python3 -m venv --without-pip "$1"
    flock "$tools" "$tools/bin/pip" wheel -q --no-deps --wheel-dir "$1" "$package"
    "$tools/bin/pip" --python "$1/bin/python" install -q --no-index "$1"/hwtally-*-abi3-*.whl
}

# Lets any Python import the tools.
add_tools() {
    PYTHONPATH=$("$tools/bin/python" -c 'import site; print(*site.getsitepackages(), sep=":")')
    export PYTHONPATH
}
