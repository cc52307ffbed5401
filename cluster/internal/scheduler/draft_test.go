package scheduler

import (
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
)

func TestOnlyWhatBearsOnItsCostSetsAJobsSignature(t *testing.T) {
	spec := api.JobSpec{Command: []string{"sort"}, Work: 60}.WithDefaults()
	changed := func(change func(*api.JobSpec)) string {
		other := spec
		change(&other)
		return signatureOf("acme", other, nil, nil)
	}
	signature := signatureOf("acme", spec, nil, nil)
	for what, test := range map[string]struct {
		signature string
		same      bool
	}{
		"name":     {changed(func(s *api.JobSpec) { s.Name = "nightly" }), true},
		"deadline": {changed(func(s *api.JobSpec) { s.Deadline = time.Unix(1, 0) }), true},
		"retries":  {changed(func(s *api.JobSpec) { s.Retries = new(5) }), true},
		"command":  {changed(func(s *api.JobSpec) { s.Command = []string{"sort", "-n"} }), false},
		"work":     {changed(func(s *api.JobSpec) { s.Work = 61 }), false},
		"tenant":   {signatureOf("other", spec, nil, nil), false},
		"image":    {signatureOf("acme", spec, &api.Root{}, nil), false},
	} {
		if same := test.signature == signature; same != test.same {
			t.Errorf("with another %s, the signature is the same: %t", what, same)
		}
	}
}
