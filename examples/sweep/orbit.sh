# Finds the period that x -> r x (1 - x) settles into, for this task's rate r.
set -eu
set -- $RATES
shift "$PACER_TASK_INDEX"
awk -v r="$1" 'BEGIN {
	x = 0.3
	for (step = 1; step <= 10; step++) {
		for (i = 0; i < 2000; i++) x = r * x * (1 - x)
		print step "/10" >ENVIRON["PACER_PROGRESS"]
		fflush()
	}
	y = x
	do { y = r * y * (1 - y); period++ } while ((y - x) * (y - x) > 1e-12 && period < 100)
	print "rate", r, "has period", period
}' | tee orbit.txt
