package history

import (
	"math"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
)

func took(works ...api.CPUTime) (runs []Run) {
	for _, work := range works {
		runs = append(runs, Run{Work: work})
	}
	return runs
}

func TestTheWorkToReserve(t *testing.T) {
	onInputs := []Run{{Work: 20, Input: api.GiB}, {Work: 30, Input: 2 * api.GiB}, {Work: 40, Input: 3 * api.GiB}}
	whateverInput := []Run{{Work: 20, Input: api.GiB}, {Work: 20, Input: 2 * api.GiB}, {Work: 20, Input: 3 * api.GiB}}
	half, enough := Run{Work: 20, Declared: 10}, Run{Work: 8, Declared: 10}
	for name, c := range map[string]struct {
		task  Task
		work  api.CPUTime
		basis Basis
	}{
		"nothing known":                  {Task{}, 0, Unknown},
		"a first run":                    {Task{Work: 60}, 60, Declared},
		"a duration on two vCPUs":        {Task{Duration: 30, VCPUs: 2}, 60, FromDuration},
		"one identical run":              {Task{Work: 60, Identical: took(10), Same: took(10)}, 15.5, BelowDeclared},
		"identical runs that differ":     {Task{Work: 60, Identical: took(10, 6, 8)}, 17.5, BelowDeclared},
		"an identical run near its work": {Task{Work: 60, Identical: took(55)}, 60, Declared},
		"a cheap run on other data":      {Task{Work: 60, Same: took(10)}, 60, Declared},
		"a run that needed more":         {Task{Work: 60, Same: took(100)}, 115.5, AboveDeclared},
		"but on a far larger input":      {Task{Work: 60, Input: api.GiB, Same: []Run{{Work: 100, Input: 10 * api.GiB}}}, 60, Declared},
		"a run that was killed":          {Task{Work: 60, Same: []Run{{Work: 100, CutShort: true}}}, 115.5, AboveDeclared},
		"one that failed at once":        {Task{Work: 60, Same: []Run{{Work: 1, CutShort: true}}}, 60, Declared},
		"a cost that follows its input":  {Task{Input: 4 * api.GiB, Same: onInputs}, 60.5, FromRuns},
		"a cost that does not":           {Task{Input: 4 * api.GiB, Same: whateverInput}, 24.5, FromRuns},
		"a tenant that declares half":    {Task{Work: 60, Tenant: []Run{half, half, half, half}}, 144, FromTenant},
		"one that does now and then":     {Task{Work: 60, Tenant: []Run{half, enough, half, enough}}, 60, Declared},
	} {
		c.task.VCPUs = max(1, c.task.VCPUs)
		if got := c.task.Estimate(); math.Abs(float64(got.Work-c.work)) > 1e-6 || got.Basis != c.basis {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestTheWaitToReserve(t *testing.T) {
	slept := []Run{{Work: 1, Wait: 20}}
	for name, c := range map[string]struct {
		task Task
		wait time.Duration
	}{
		"a duration alone":               {Task{Duration: 60}, 0},
		"a duration beyond its work":     {Task{Work: 20, Duration: 60}, 40 * time.Second},
		"one vCPU of four":               {Task{Work: 60, Duration: 60, VCPUs: 4}, 45 * time.Second},
		"a run that slept":               {Task{Work: 1, Same: slept}, 21 * time.Second},
		"within the work it declares":    {Task{Work: 60, Same: slept}, 0},
		"a run that was killed asleep":   {Task{Work: 1, Same: []Run{{Work: 1, Wait: 20, CutShort: true}}}, 21 * time.Second},
		"a run that paused for a moment": {Task{Work: 10, Same: []Run{{Work: 10, Wait: 0.2}}}, 0},
	} {
		c.task.VCPUs = max(1, c.task.VCPUs)
		if got := c.task.Estimate(); got.Wait.Round(time.Millisecond) != c.wait {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestAWholeRunOutdatesThoseThatWereCutShort(t *testing.T) {
	runs := Add(Add(took(10), Run{Work: 3600, CutShort: true}), Run{Work: 11})
	if got := (Task{Work: 20, VCPUs: 1, Same: runs}).Estimate(); got.Work != 20 {
		t.Errorf("%+v after %+v", got, runs)
	}
	for range 2 * kept {
		runs = Add(runs, Run{Work: 12})
	}
	if len(runs) != kept {
		t.Errorf("it has %d runs", len(runs))
	}
}
