#!/bin/sh
# Two nights of a forecast, 80 seconds apart: story.sh URL
# Its news is posted to the URL, which the server must allow with --allow-notify.
set -eu
job=$(dirname "$0")/job.yaml
observations=$(mktemp -d)
trap 'rm -r "$observations"' EXIT

observe() {
	seq "$@" >"$observations/temperatures"
	pacer data push observations "$observations"
}

# The forecast is a data set, so another job reads it with no client in between.
read_forecast() {
	until pacer data list | awk -v version="$1" '$1 == "forecast" && $3 == version { found = 1 } END { exit !found }'; do sleep 1; done
	pacer run --data forecast -- cat forecast/report </dev/null
}

echo 0123-4567-89ab | pacer secret set licence
observe 1 9
pacer schedule create forecast -f "$job" --notify "$1" --due "@every 80s" --window 78s </dev/null
read_forecast 1
observe 11 19
read_forecast 2
pacer schedule show forecast
pacer schedule remove forecast
