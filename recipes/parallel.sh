#!/usr/bin/env bash
# Four shards on this host under GNU parallel, then the merge. The arguments are those of
# `perfkit run`.
#
#     recipes/parallel.sh http://localhost:8080/checkout --rate 2000/s --duration 30s

# With -I, only @@ is replaced, and `{}` in a body is left alone.
# The folder is named after the start, so an earlier run is never merged in place of this one.
t=$(($(date +%s) + 5)); parallel -j0 -q -I @@ perfkit run "$@" --shard @@/4 --start-at $t --out perf-$t/shards/@@ ::: 0 1 2 3 >/dev/null; perfkit merge perf-$t/shards/* --out perf-$t/merged
