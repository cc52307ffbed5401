# Counts the words on this task's share of the lines. A word's length decides its reducer,
# since parts/N goes to task N of the next stage.
set -eu
mkdir parts
for n in $(seq 0 $((PACER_PARTITIONS - 1))); do : >"parts/$n"; done
cat docs/*.md | awk "NR % $PACER_TASK_COUNT == $PACER_TASK_INDEX" | tr -cs A-Za-z '\n' |
	awk -v parts="$PACER_PARTITIONS" 'NF { n[$1]++ } END { for (w in n) print w, n[w] >("parts/" length(w) % parts) }'
