# Counts the primes up to $LIMIT, and says how far it has come.
set -eu
steps=10
for i in $(seq $steps); do
	factor $(seq $(((i - 1) * LIMIT / steps + 1)) $((i * LIMIT / steps)))
	echo "$i/$steps" >"$PACER_PROGRESS"
done | awk 'NF == 2 { n++ } END { print n }' >count.txt
