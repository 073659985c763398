# shellcheck shell=bash
# Every link and anchor of the manual leads somewhere.
need python3
python3 .ci/links.py
