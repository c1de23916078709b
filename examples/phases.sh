#!/bin/sh
# tacho-record -o run.tacho -- examples/phases.sh

mark() { echo "$*" >>"${TACHO_MARKS:-/dev/null}"; }

mark begin prepare
sleep 0.3
mark end prepare

for _ in 1 2 3; do
  mark begin compress
  seq 200000 | gzip >/dev/null
  mark count lines 200000
  mark end compress
done
