package cluster_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/clustertest"
	"github.com/pacer-vm/pacer/internal/rest"
)

func send(t *testing.T, client clustertest.Client, route, body string) error {
	method, path, _ := strings.Cut(route, " ")
	_, err := rest.Call[json.RawMessage](t.Context(), client.Raw, rest.Request{
		Method: method, Path: path, Header: http.Header{"Content-Type": {"application/json"}}, Body: clustertest.Body(body),
	})
	return err
}

func TestAMalformedJobIsRejectedWithItsCause(t *testing.T) {
	c, _ := withHost(t)
	with := func(fields string) string { return `{"command":["true"],` + fields + "}" }
	for name, bad := range map[string]struct {
		body   string
		status int
		why    string
	}{
		"empty":             {"", 400, "body is required"},
		"not JSON":          {"command: true", 400, "invalid character"},
		"cut short":         {`{"command":["tr`, 400, "unexpected end"},
		"two values":        {with(`"cpus":1`) + "{}", 400, "invalid character"},
		"a list":            {"[]", 422, "expected object"},
		"no command":        {"{}", 422, "command"},
		"an empty command":  {`{"command":[]}`, 422, "no command"},
		"a misspelt field":  {with(`"dedline":"2030-01-31T06:00:00Z"`), 422, "dedline"},
		"a wrong type":      {with(`"cpus":"two"`), 422, "cpus"},
		"too large a count": {with(`"cpus":1e30`), 422, "cpus"},
		"not a time":        {with(`"deadline":"soon"`), 422, "deadline"},
		"no work":           {with(`"deadline":"2030-01-31T06:00:00Z"`), 422, "needs --work"},
		"negative work":     {with(`"work_seconds":-1`), 422, "work must be"},
		"an output outside": {with(`"outputs":["../x"]`), 422, "inside the working directory"},
		"a path for digest": {with(`"inputs":[{"name":"in","digest":"sha256:../ca.pem","size_bytes":1}]`), 422, "digest"},
	} {
		t.Run(name, func(t *testing.T) {
			rejected(t, send(t, c.Client, "POST /v1/jobs", bad.body), bad.status, bad.why)
			rejected(t, send(t, c.Client, "POST /v1/plans", bad.body), bad.status, bad.why)
		})
	}
	_, err := c.Submit(t.Context(), "\xff", bestEffort) // the log would store another key
	rejected(t, err, 422, "printable ASCII")
	absent := with(`"inputs":[{"name":"in","digest":"sha256:` + strings.Repeat("a", 64) + `","size_bytes":1}]`)
	rejected(t, send(t, c.Client, "POST /v1/jobs", absent), 422, "has not been uploaded")
	if jobs := c.List(); len(jobs) > 0 {
		t.Errorf("it stored %+v", jobs)
	}
}

func TestOtherMalformedCallsAreRejectedWithTheirCause(t *testing.T) {
	c, host := withHost(t)
	job := "/v1/jobs/" + string(c.Accept(most()).ID)
	for _, bad := range []struct {
		client      clustertest.Client
		route, body string
		status      int
		why         string
	}{
		{c.Client, "GET /v1/jobs/nothing", "", 404, `no such job: "nothing"`},
		{c.Client, "POST /v1/jobs/nothing/cancel", "", 404, "no such job"},
		{c.Client, "GET /v1/jobs/nothing/logs/stdout", "", 404, "no such job"},
		{c.Client, "GET /v1/jobs?after=first", "", 422, "after"},
		{c.Client, "GET " + job + "?wait_ms=-1", "", 422, "wait_ms"},
		{c.Client, "GET " + job + "/logs/stdin", "", 422, "stream"},
		{c.Client, "GET " + job + "/logs/stdout?offset=-1", "", 422, "offset"},
		{c.Client, "POST " + job + "/extend", "{}", 422, "deadline"},
		{c.Client, "DELETE " + job, "", 405, "Not Allowed"},
		{clustertest.Client{Raw: host.Client.Client}, "POST /v1/agent/reports", "{}", 422, "machine"},
		{clustertest.Client{Raw: host.Client.Client}, "POST /v1/agent/results", `{"job":"a","attempt":1,"ending":"melted","cpu_seconds":0,"progress":0}`, 422, "ending"},
	} {
		t.Run(bad.why, func(t *testing.T) { rejected(t, send(t, bad.client, bad.route, bad.body), bad.status, bad.why) })
	}
}

func TestAnOversizedBodyIsRejected(t *testing.T) {
	c, host := withHost(t)
	id := c.Accept(bestEffort).ID
	a := host.Begin()
	huge := strings.Repeat(" ", 16<<20+1)
	rejected(t, send(t, c.Client, "POST /v1/jobs", huge), http.StatusRequestEntityTooLarge, "too large")
	_, err := host.AppendLog(t.Context(), a.AttemptID, api.Stdout, 0, []byte(huge))
	rejected(t, err, http.StatusRequestEntityTooLarge, "too large")
	if log := logOf(t, c, id, 1, api.Stdout, 0); log != "" {
		t.Errorf("the log has %d bytes", len(log))
	}
}
