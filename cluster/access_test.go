package cluster_test

import (
	"errors"
	"io"
	"net/http"
	"reflect"
	"strings"
	"testing"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/agentapi"
	"github.com/pacer-vm/pacer/internal/clustertest"
)

func rejected(t *testing.T, err error, status int, why string) {
	t.Helper()
	if rejection, ok := errors.AsType[*api.Error](err); !ok || rejection.Status != status || !strings.Contains(err.Error(), why) {
		t.Errorf("got %v, want status %d and %q", err, status, why)
	}
}

// statusWith calls a route with an Authorization header, or with "" none.
func statusWith(t *testing.T, c *clustertest.Cluster, authorization, method, path string) int {
	t.Helper()
	secure, err := c.Config.TLS()
	check(t, err)
	request, err := http.NewRequestWithContext(t.Context(), method, "https://"+c.Config.Addresses[0]+path, nil)
	check(t, err)
	if authorization != "" {
		request.Header.Set("Authorization", authorization)
	}
	response, err := (&http.Transport{TLSClientConfig: secure, DisableKeepAlives: true}).RoundTrip(request)
	check(t, err)
	defer response.Body.Close()
	return response.StatusCode
}

func TestEveryRouteNeedsATokenOfTheRightRole(t *testing.T) {
	c, host := withHost(t)
	type document struct{ Paths map[string]map[string]any }
	openAPI, err := api.Call[document](t.Context(), c.Client, api.Request{Method: http.MethodGet, Path: "/openapi.json"})
	check(t, err)
	if openAPI.Paths["/v1/jobs"] == nil || openAPI.Paths["/v1/agent/results"] == nil {
		t.Fatalf("the routes are %v", openAPI.Paths)
	}
	foreign := clustertest.Start(t).Config.Token
	fill := strings.NewReplacer("{id}", "nothing", "{stream}", "stdout", "{digest}", "nothing")

	for path, methods := range openAPI.Paths {
		for method := range methods {
			method = strings.ToUpper(method)
			call := func(authorization string) int { return statusWith(t, c, authorization, method, fill.Replace(path)) }
			for name, authorization := range map[string]string{"no": "", "an empty": "Bearer ", "another cluster's": "Bearer " + foreign} {
				if status := call(authorization); status != http.StatusUnauthorized {
					t.Errorf("%s %s with %s token: %d", method, path, name, status)
				}
			}
			forAgents := strings.HasPrefix(path, "/v1/agent/")
			for _, role := range []struct {
				name, token string
				allowed     bool
			}{{"an operator", c.Config.Token, !forAgents}, {"an agent", host.Config.Token, forAgents || path == "/v1/blobs"}} {
				status := call("Bearer " + role.token)
				if (status == http.StatusForbidden) == role.allowed || status == http.StatusUnauthorized || status >= 500 {
					t.Errorf("%s %s as %s: %d", method, path, role.name, status)
				}
			}
		}
	}
}

func TestHealthAndTheListOfRoutesNeedNoToken(t *testing.T) {
	c := clustertest.Start(t)
	for _, path := range []string{"/healthz", "/openapi.json"} {
		if status := statusWith(t, c, "", http.MethodGet, path); status != http.StatusOK {
			t.Errorf("%s: %d", path, status)
		}
	}
}

func TestAClientTrustsOnlyItsOwnCluster(t *testing.T) {
	config := clustertest.Start(t).Config
	config.Addresses = clustertest.Start(t).Config.Addresses
	if _, err := clustertest.Connect(t, config).Hosts(t.Context()); err == nil || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("got %v", err)
	}
}

func TestAnAgentCannotReadOrChangeAnotherHostsJob(t *testing.T) {
	c, owner := withHost(t)
	spec := most()
	spec.Inputs = []api.File{c.File("in", "private")}
	id := c.Accept(spec).ID
	a := owner.Begin()
	owner.Print(a, api.Stdout, 0, "honest")
	before := c.Show(id)

	other := c.AddHost()
	own := c.Accept(most()).ID
	if assigned := other.Assigned(); len(assigned) != 1 || assigned[0].Job != own {
		t.Errorf("the other host is told of %+v", assigned)
	}
	rejected(t, other.Input(t.Context(), id, spec.Inputs[0].Blob, io.Discard), http.StatusNotFound, "no such job")
	rejected(t, other.Input(t.Context(), own, spec.Inputs[0].Blob, io.Discard), http.StatusNotFound, "of this job")
	_, err := other.AppendLog(t.Context(), a.AttemptID, api.Stdout, 0, []byte("forged"))
	rejected(t, err, http.StatusNotFound, "no such job")
	other.Tell(agentapi.AttemptStatus{AttemptID: a.AttemptID, Milestones: agentapi.Milestones{AtRisk: true}, Usage: api.Usage{Progress: 0.9}})
	other.End(a, agentapi.Result{Ending: agentapi.Exited, Logs: other.Logs("forged", "")})

	if now, log := c.Show(id), logOf(t, c, id, 1, api.Stdout, 0); !reflect.DeepEqual(now, before) || log != "honest" {
		t.Errorf("the job is %+v, and its log %q", now, log)
	}
	owner.Exit(a, 0)
	rejected(t, owner.Input(t.Context(), id, spec.Inputs[0].Blob, io.Discard), http.StatusNotFound, "no such job")
}
