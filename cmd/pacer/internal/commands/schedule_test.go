package commands

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/clustertest"
)

func TestAScheduleFromCreateToRemove(t *testing.T) {
	withCluster(t)
	t.Setenv("TZ", "Europe/Berlin")
	write(t, "in", "question", 0o644)
	start(t, "schedule create forecast --window 1h --work 50m --input in --env A=1 --due", "@every 1d", "--", "model", "--json").
		exits(0).prints("accepted schedule forecast: 50m of work is reserved in the 1h before each due time", "next run: starts")
	start(t, "schedule create rival --window 1h --work 100m --cpus 2 --due", "@every 1d", "model").exits(75).says("nearest due time that fits")
	start(t, "schedule update forecast --work 2h").exits(75).says("cannot finish in a window of 1h")

	s := printed[api.Schedule](start(t, "schedule update forecast --json --env B=2 --window 2h").exits(0))
	if job := s.Job; s.Due != "@every 1d" || s.Zone != "Europe/Berlin" || s.Window != 7200 || len(job.Env) != 2 || len(job.Inputs) != 1 || !slices.Equal(job.Command, []string{"model", "--json"}) {
		t.Errorf("%+v", s)
	}
	start(t, "schedule pause forecast").exits(0)
	start(t, "schedule list").exits(0).prints("forecast", "paused")
	start(t, "schedule resume forecast").exits(0)
	start(t, "schedule show forecast").exits(0).prints("booked", "50m of work, on 1 host")
	start(t, "schedule remove forecast").exits(0)
	fails(t, "schedule show forecast", "no such schedule")
	fails(t, "schedule create --window 1h -- model", "NAME is missing")
	fails(t, "schedule create a --window 1h --work 1m -- model", "needs its due times")
	fails(t, "schedule create a --due @daily --work 1m -- model", "needs a window")
}

func TestAJobFileNamesSecretsAndDataInAnyUsualForm(t *testing.T) {
	alone(t)
	for _, text := range []string{
		"secrets: [token, db=PGPASSWORD]\ndata: [obs, 'maps:/srv/maps/']",
		"secret:\n- token\n- db: PGPASSWORD\ndata:\n- obs\n- maps: /srv/maps",
		"Secrets: {token: , db: PGPASSWORD}\nData: {obs: , maps: /srv/maps}",
	} {
		d := drafted(t, "command: model\n"+text, "-f", "-")
		if !reflect.DeepEqual(d.Secrets, []api.SecretRef{{Name: "token"}, {Name: "db", Variable: "PGPASSWORD"}}) ||
			!reflect.DeepEqual(d.Data, []api.DataMount{{Name: "obs"}, {Name: "maps", Path: "/srv/maps"}}) {
			t.Errorf("%q gives %+v and %+v", text, d.Secrets, d.Data)
		}
	}
	fails(t, "run --data obs --output obs/result -- model", "would be in the way")
	fails(t, "run --data obs:../up -- model", "give a plain path")
	fails(t, "run --secret A --env A=1 -- model", "set already")
	fails(t, "run --publish obs -- model", "no outputs to publish")
}

func TestPushingAgainSendsOnlyWhatChanged(t *testing.T) {
	withCluster(t)
	content := make([]byte, 24*api.MiB)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content) // it never fails
	write(t, "obs/large", string(content), 0o644)
	write(t, "obs/sub/small", "text", 0o644)
	first := printed[Pushed](start(t, "data push obs obs --json").exits(0))
	write(t, "obs/large", string(slices.Insert(content, 1<<20, 'x')), 0o644)
	second := printed[Pushed](start(t, "data push obs obs/ --json").exits(0))
	if first.Sent != first.Size || first.Files != 2 || second.Version != 2 || second.Sent == 0 || second.Sent > first.Sent/8 {
		t.Errorf("%+v, and then %+v", first, second)
	}
	start(t, "data push obs obs").exits(0).prints("version 2", "sent 0 B")
	fails(t, "data push obs "+t.TempDir(), "there are no files")
}

func TestARerunKeepsAllThatItsFlagsDoNotChange(t *testing.T) {
	c, host := withCluster(t)
	spec := clustertest.Due(time.Hour, 10)
	spec.Inputs, spec.Outputs, spec.Env = []api.File{c.File("in", "question")}, []string{"old"}, map[string]string{"A": "1"}
	id := string(c.Accept(spec).ID)
	fails(t, "job rerun "+id, "wait for it or cancel it first")
	host.Exit(host.Next(), 1)

	again := printed[api.Job](start(t, "job rerun "+id+" --detach --json --memory 1G --output new --env B=2").exits(0))
	if s := again.Spec; s.Memory != api.GiB || !slices.Equal(s.Outputs, []string{"new"}) || len(s.Env) != 2 || !slices.Equal(s.Inputs, spec.Inputs) ||
		s.Command[0] != "forecast" || time.Until(s.Deadline) < 55*time.Minute {
		t.Errorf("%+v", s)
	}
	write(t, "other", "text", 0o644)
	again = printed[api.Job](start(t, "job rerun "+id+" --detach --json --input other -- mended").exits(0))
	if s := again.Spec; !slices.Equal(s.Inputs, []api.File{c.File("other", "text")}) || s.Command[0] != "mended" {
		t.Errorf("%+v", s)
	}
}
