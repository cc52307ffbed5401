package protocol

import "time"

const (
	// ShortestBeat is enough for a host that steers every 250 ms.
	ShortestBeat = 200 * time.Millisecond
	// LongestBeat also repeats an unchanged status, for an agent that missed it.
	LongestBeat = time.Second
)

// Spacing is how often progress is worth measuring and sending.
//
// Each heartbeat is paid for from the job's own CPU, however slowly the job is
// running. Under emulation five a second cost a twentieth of a CPU, which is a
// quarter of a job that is held to 0.2. So they are frequent only at the start,
// and near the end, when there is little time to correct an error.
func Spacing(elapsed time.Duration, progress float64) time.Duration {
	seconds := elapsed.Seconds() / 4
	if progress > 0 && progress < 1 {
		seconds = min(seconds, elapsed.Seconds()*(1-progress)/progress/40)
	}
	return min(LongestBeat, max(ShortestBeat, time.Duration(seconds*float64(time.Second))))
}
