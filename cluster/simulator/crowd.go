package simulator

import (
	"math/rand/v2"
	"time"

	"github.com/pacer-vm/pacer/api"
)

// Crowd returns n jobs that arrive at random and offer load CPUs of work
// between them. Each takes from half to one and a half times mean, and is due in
// two to six times what it declares. A tenth declare too little, and the rest up
// to three times too much. A fifth have two phases, one three times dearer than
// the other.
func Crowd(seed uint64, n int, mean api.CPUTime, load api.Rate) []Job {
	rng := rand.New(rand.NewPCG(seed, 1))
	between := func(low, high float64) api.CPUTime { return api.CPUTime(low + (high-low)*rng.Float64()) }
	jobs := make([]Job, n)
	var total api.CPUTime
	arrivals := make([]float64, n+1)
	for i := range jobs {
		cost := mean * between(0.5, 1.5)
		job := Job{Work: cost * between(1.1, 3), Program: Steady(cost)}
		if i%10 == 9 {
			job.Work = cost * between(0.5, 0.9)
		}
		if i%5 == 2 {
			first := cost * api.CPUTime(1+2*rng.IntN(2)) / 4
			job.Program.Phases = []api.CPUTime{first, cost - first}
		}
		job.Deadline = (job.Work * between(2, 6)).At(1)
		jobs[i], total, arrivals[i+1] = job, total+cost, arrivals[i]+rng.ExpFloat64()
	}
	// Scaled so that the load is exact, however few the jobs.
	for i := range jobs {
		jobs[i].Submit = time.Duration(float64(total.At(load)) * arrivals[i] / arrivals[n])
	}
	return jobs
}
