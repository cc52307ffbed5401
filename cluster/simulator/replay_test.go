package simulator

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/admission/predict"
	"github.com/pacer-vm/pacer/api"
)

func hour(n float64) time.Time { return epoch.Add(time.Duration(n * float64(time.Hour))) }

func logged(at float64, cpus int, hours float64) api.Run {
	return api.Run{Tenant: "ann", CPUs: cpus, SubmittedAt: hour(at), Wall: hours * 3600, Requested: hours * 3600}
}

// site has jobs of a minute to ten hours, which ask for ten and are predicted well.
func site(hosts, cpus int) Replay {
	s, rng := Replay{Hosts: hosts, CPUs: cpus, Load: 0.6, Slack: 3}, rand.New(rand.NewPCG(1, 1))
	for at := 0.0; len(s.Log) < 1500; at += rng.ExpFloat64() {
		run := logged(at, 1+rng.IntN(8), math.Pow(600, rng.Float64())/60)
		run.Requested = 10 * 3600
		s.Log, s.Predictions = append(s.Log, run), append(s.Predictions, predict.Prediction{Median: run.Wall, Bound: 1.5 * run.Wall, Runs: 9})
	}
	return s
}

func replay(t *testing.T, s Replay, without ...Feature) Report {
	t.Helper()
	s.Without = without
	r, err := s.Run()
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func near(got, want float64) bool { return math.Abs(got-want) <= 0.01*want }

func TestAQueueIsWorkedOutAsByHand(t *testing.T) {
	// The second waits for the first, the third fits beside that, and the fourth would delay the second.
	log := []api.Run{logged(0, 3, 2), logged(0.5, 4, 1), logged(0.75, 1, 1), logged(1.8, 1, 1), logged(8, 1, 1)}
	r := replay(t, Replay{Hosts: 1, CPUs: 4, Log: log}, Prediction)
	if r.Finished != 5 || !near(r.MeanWait, (1.5+1.2)*3600/5) || !near(r.LongestWait, 1.5*3600) || !near(r.Utilization, 13/(4*9.6)) {
		t.Errorf("%+v", r.Figures)
	}
}

func TestAFailureLosesWhatHadBeenDoneSinceTheLastCheckpoint(t *testing.T) {
	outages := func(at ...float64) (all []api.Outage) {
		for _, h := range at {
			all = append(all, api.Outage{Host: "a", Down: hour(h), Up: hour(h + 1)})
		}
		return all
	}
	s := Replay{Hosts: 1, CPUs: 2, Slack: 3, Log: []api.Run{logged(0, 1, 10), logged(1000, 1, 1)}}
	s.Outages = outages(0, 29, 100) // the job arrives at hour 25
	if r := replay(t, s, Prediction, Checkpoints); r.Jobs != 1 || r.OnTime != 1 || !near(float64(r.LostCPU), 4*3600) {
		t.Errorf("after one failure: %+v", r.Figures)
	}
	s.Checkpoint = api.Checkpointing(90 * time.Minute)
	if r := replay(t, s, Prediction); r.OnTime != 1 || !near(float64(r.LostCPU), 3600) || r.CheckpointCPU == 0 {
		t.Errorf("after one failure, an hour past the second checkpoint: %+v", r.Figures)
	}
	s.Outages = outages(0, 29, 32, 100)
	if r := replay(t, s, Prediction); r.OnTime != 1 || !near(float64(r.LostCPU), 1.5*3600) {
		t.Errorf("after two, each past a checkpoint: %+v", r.Figures)
	}
	if r := replay(t, s, Prediction, Checkpoints); r.Finished != 0 || r.LostGuests != 2 || r.MissedAfterLoss != 1 || !near(float64(r.LostCPU), 6*3600) {
		t.Errorf("after two: %+v", r.Figures)
	}
}

func TestAnOutageWithNoEndLastsOnlyIfItIsTheHostsLast(t *testing.T) {
	for _, up := range []time.Time{{}, time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC)} {
		s := Replay{Hosts: 1, CPUs: 2, Slack: 3, Log: []api.Run{logged(0, 1, 100), logged(1000, 1, 1)}}
		s.Outages = []api.Outage{{Host: "a", Down: hour(0), Up: up}, {Host: "a", Down: hour(100), Up: up}}
		if r := replay(t, s, Prediction, Checkpoints); r.Accepted != 1 || r.Finished != 0 || !near(float64(r.LostCPU), 75*3600) {
			t.Errorf("up at %v: %+v", up, r.Figures)
		}
	}
}

func TestTheQueueHasTheLeadersLimit(t *testing.T) {
	s := Replay{Hosts: 1, CPUs: 1, Log: []api.Run{logged(0, api.MaxQueued, 1), logged(0.5, 2, 1), logged(1.5, 2, 1)}}
	if r := replay(t, s, Prediction, Broker); r.Jobs != 3 || r.Accepted != 2 || r.Finished != 2 {
		t.Errorf("%+v", r.Figures)
	}
}

func TestTheLoadIsReachedAndEveryPromiseIsKept(t *testing.T) {
	s := site(20, 4)
	if r := replay(t, s); r.Jobs != len(s.Log) || r.Accepted != r.Jobs || r.OnTime != r.Jobs || r.Utilization < 0.57 || r.Utilization > 0.61 {
		t.Errorf("%+v", r.Figures)
	}
	s.Load = 2
	with, without := replay(t, s), replay(t, s, Feedback)
	if with.Accepted == with.Jobs || with.OnTime != with.Accepted || without.OnTime != without.Accepted || with.Utilization < without.Utilization+0.1 {
		t.Errorf("overloaded: %+v\nwithout feedback: %+v", with.Figures, without.Figures)
	}
}

func TestPredictionShortensTheQueueAndLosesNoJob(t *testing.T) {
	s := site(1, 16)
	s.Slack, s.Load = 0, 0.85
	if with, without := replay(t, s), replay(t, s, Prediction); with.MeanWait > 0.7*without.MeanWait || with.Finished != len(s.Log) {
		t.Errorf("%+v\nwithout: %+v", with.Figures, without.Figures)
	}
}

func TestReliabilityAvoidsHostsThatKeepFailingAndASeedRepeats(t *testing.T) {
	s, rng := site(20, 4), rand.New(rand.NewPCG(2, 2))
	for range 200 {
		at := 1000 * rng.Float64()
		s.Outages = append(s.Outages, api.Outage{Host: fmt.Sprint(rng.IntN(3)), Down: hour(at), Up: hour(at + 0.1)})
	}
	with, without := replay(t, s), replay(t, s, Reliability)
	if with.LostCPU > without.LostCPU/2 || with.Jobs <= len(s.Log) {
		t.Errorf("%+v\nwithout: %+v", with.Figures, without.Figures)
	}
	if !reflect.DeepEqual(without, replay(t, s, Reliability)) || !reflect.DeepEqual(with, replay(t, s)) {
		t.Error("the same seed gave another outcome")
	}
}

func TestAReplayPastTheLimitsIsRefused(t *testing.T) {
	for want, spoil := range map[string]func(*Replay){
		"0 hosts":   func(s *Replay) { s.Hosts = 0 },
		"NaN":       func(s *Replay) { s.Load = math.NaN() },
		"slack":     func(s *Replay) { s.Slack = 0.5 },
		"a century": func(s *Replay) { s.Load = 1e-9 },
		"one time":  func(s *Replay) { s.Outages = []api.Outage{{Down: epoch}} },
		"the limit": func(s *Replay) { s.Hosts, s.Outages = MaxHosts, []api.Outage{{Down: epoch}, {Down: hour(1e5)}} },
	} {
		s := site(2, 2)
		spoil(&s)
		if _, err := s.Run(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
