package admission

import (
	"slices"

	"github.com/pacer-vm/pacer/api"
)

// WorkToReserve returns the work to reserve for a job whose earlier successful runs
// took the given CPU times. The rest of what it declared is sold again.
//
// The same run costs up to 15% more or less with nothing changed. The margin
// covers that and the spread already seen, and is wider the fewer the runs.
func WorkToReserve(declared api.CPUTime, earlier []api.CPUTime) api.CPUTime {
	if len(earlier) == 0 {
		return declared
	}
	const floor = 0.5 // CPU-seconds: a short run is mostly noise
	most, least := slices.Max(earlier), slices.Min(earlier)
	margin := 0.2 + 0.3/api.CPUTime(len(earlier))
	return min(declared, most*(1+margin)+(most-least)+floor)
}
