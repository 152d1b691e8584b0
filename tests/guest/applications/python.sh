#!/bin/bash
# Python's job, and a check that it had no module to compile first.
# shellcheck source-path=SCRIPTDIR source=common.sh
source /applications/common.sh

touch start
python3 /applications/python.py
echo "modules compiled: $(find /usr/lib/python3.11 -name '*.pyc' -cnewer start | wc -l)"
