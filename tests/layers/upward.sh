#!/bin/bash
# SPDX-License-Identifier: MIT
# In a copy of the sources, an upward include and an upward call each break the build.
set -euo pipefail
export LC_ALL=C

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
cp -R "$SOURCE_DIR"/{CMakeLists.txt,layers.cmake} \
	"$SOURCE_DIR"/{api,completion,doorbell,kernel-abi,man,providers,simulator} .
chmod -R u+w .

lowest=simulator/observe/report/added.c
echo 'int added;' >$lowest
"$CMAKE" -S . -B build -DBUILD_TESTING=OFF -DCMAKE_BUILD_TYPE=None --log-level=WARNING

# breaks TARGET MESSAGE
breaks() {
	if "$CMAKE" --build build --target "$1" --parallel 2 >log 2>&1 || ! grep -q "$2" log; then
		cat log
		echo "building $1 should have failed with: $2"
		exit 1
	fi
}

"$CMAKE" --build build --target softhca-report-alone

echo '#include "simulator/runtime/service.h"' >$lowest
breaks softhca-report-alone 'may not include simulator/runtime/service.h'

# Nothing refers to this function, and it declares by itself what it calls.
echo 'void service_stop(void), added(void); void added(void) { service_stop(); }' >$lowest
breaks softhca-report-alone 'undefined.*service_stop'

sed -i '1i #include "simulator/observe/report/diag.h"' providers/common/*.c
breaks provider_common 'may not include simulator/observe/report/diag.h'
