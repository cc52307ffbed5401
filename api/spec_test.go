package api

import (
	"math"
	"strings"
	"testing"
	"time"
)

func TestValidateNamesTheCause(t *testing.T) {
	blob := Blob{Digest: Digest("sha256:" + strings.Repeat("0", 64))}
	valid := func() JobSpec {
		return JobSpec{
			Command: []string{"true"}, Deadline: time.Unix(1e9, 0), Work: 1, Progress: "input:a",
			Inputs: []File{{Name: "a", Blob: blob}}, Outputs: []string{"out/b"},
		}.WithDefaults()
	}
	if err := valid().Validate(); err != nil {
		t.Fatal(err)
	}
	for want, spoil := range map[string]func(*JobSpec){
		"no command":              func(s *JobSpec) { s.Command = nil },
		"without NUL":             func(s *JobSpec) { s.Env = map[string]string{"A": "\x00"} },
		"environment variable":    func(s *JobSpec) { s.Env = map[string]string{"A=": ""} },
		"limit is 128 KiB":        func(s *JobSpec) { s.Command = []string{strings.Repeat("x", 1<<18)} },
		"work must be":            func(s *JobSpec) { s.Work = CPUTime(math.NaN()) },
		"needs a --deadline":      func(s *JobSpec) { s.Deadline, s.Finish = time.Time{}, FinishAt },
		"by or at":                func(s *JobSpec) { s.Finish = "soon" },
		"cpus is -1":              func(s *JobSpec) { s.CPUs = -1 },
		"memory is 1.0 MiB":       func(s *JobSpec) { s.Memory = MiB },
		"retries":                 func(s *JobSpec) { s.Retries = new(-1) },
		"two inputs":              func(s *JobSpec) { s.Inputs = append(s.Inputs, s.Inputs[0]) },
		"needs the digest":        func(s *JobSpec) { s.Inputs[0].Digest = "sha256:../x" },
		`"../b" must be`:          func(s *JobSpec) { s.Outputs = []string{"../b"} },
		`"/b" must be`:            func(s *JobSpec) { s.Outputs = []string{"/b"} },
		"takes 65 GiB; the limit": func(s *JobSpec) { s.Inputs[0].Size = 65 * GiB },
		"target has 0 bytes":      func(s *JobSpec) { s.Inputs[0].Link = true },
		"is not UTF-8; name a":    func(s *JobSpec) { s.Outputs = []string{"caf\xe9"} },
		"which is a directory":    func(s *JobSpec) { s.Inputs[0].Name = "a/b" },
		`stdin is "b"`:            func(s *JobSpec) { s.Stdin = "b" },
		"lies inside":             func(s *JobSpec) { s.Outputs = []string{"a/b", "a"} },
		`follows input "c"`:       func(s *JobSpec) { s.Progress = "input:c" },
		"has 0 groups":            func(s *JobSpec) { s.Progress = `regex:\d+` },
		"missing closing )":       func(s *JobSpec) { s.Progress = "regex:(" },
		"input:NAME or regex":     func(s *JobSpec) { s.Progress = "stdout" },
	} {
		s := valid()
		spoil(&s)
		if err := s.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
