package httpapi_test

import (
	"encoding/json"
	"mime"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/pacer-vm/pacer/internal/clustertest"
	"github.com/pacer-vm/pacer/internal/rest"
)

var check = clustertest.Check

type body struct {
	Description string
	Content     map[string]struct{ Schema map[string]any }
}

type operation struct {
	OperationID, Summary string
	Security             []map[string]any
	Parameters           []struct{ In, Name string }
	RequestBody          body
	Responses            map[string]body
}

type document struct {
	Paths      map[string]map[string]operation
	Components struct{ Schemas, SecuritySchemes map[string]any }

	text   json.RawMessage
	routes map[string]operation // by method and path
}

func fetch(t *testing.T, c *clustertest.Cluster) (d document) {
	text, err := rest.Call[json.RawMessage](t.Context(), c.Raw, rest.Request{Method: http.MethodGet, Path: "/openapi.json"})
	check(t, err)
	check(t, json.Unmarshal(text, &d))
	d.text, d.routes = text, map[string]operation{}
	for path, operations := range d.Paths {
		for method, op := range operations {
			d.routes[strings.ToUpper(method)+" "+path] = op
		}
	}
	return d
}

var parameter = regexp.MustCompile(`\{(\w+)\}`)

func TestTheDocumentHasEveryRouteInTheSource(t *testing.T) {
	d, want := fetch(t, clustertest.Start(t)), []string{"GET /healthz", "GET /metrics", "GET /openapi.json", "GET /v1/cluster"}
	files, err := filepath.Glob("*.go")
	check(t, err)
	for _, file := range files {
		source, err := os.ReadFile(file)
		check(t, err)
		for _, match := range regexp.MustCompile(`"([A-Z]+ /[^" ]*)"`).FindAllStringSubmatch(string(source), -1) {
			want = append(want, match[1])
		}
	}
	for _, route := range want {
		if _, found := d.routes[route]; !found {
			t.Errorf("%s is not in the document", route)
		}
	}
}

func TestEveryRouteIsDescribedInFull(t *testing.T) {
	d := fetch(t, clustertest.Start(t))
	for route, op := range d.routes {
		if op.OperationID == "" || op.Summary == "" || op.Responses["default"].Content == nil {
			t.Errorf("%s lacks a name, a summary or its errors", route)
		}
		if op.Responses["200"].Content == nil {
			t.Errorf("%s does not say what it answers with; give register the content types of a stream", route)
		}
		for status, response := range op.Responses {
			for contentType, content := range response.Content {
				if response.Description == "" || content.Schema == nil {
					t.Errorf("%s: %s as %s has no description or no schema", route, status, contentType)
				}
			}
		}
		unnamed := route
		for _, p := range op.Parameters {
			if p.In == "path" {
				unnamed = strings.Replace(unnamed, "{"+p.Name+"}", "", 1)
			}
		}
		if parameter.MatchString(unnamed) {
			t.Errorf("%s does not describe all its path's parameters", route)
		}
		for _, requirement := range op.Security {
			for scheme := range requirement {
				if d.Components.SecuritySchemes[scheme] == nil {
					t.Errorf("%s needs %s, which is not defined", route, scheme)
				}
			}
		}
	}
	for _, match := range regexp.MustCompile(`"#/components/schemas/([^"]*)"`).FindAllSubmatch(d.text, -1) {
		if d.Components.Schemas[string(match[1])] == nil {
			t.Errorf("the schema %s is not defined", match[1])
		}
	}
}

func TestStreamsAreDescribedAsBytes(t *testing.T) {
	routes := fetch(t, clustertest.Start(t)).routes
	binary := func(b body) bool { return b.Content["application/octet-stream"].Schema["format"] == "binary" }
	for _, route := range []string{"POST /v1/blobs", "POST /v1/cluster/snapshot", "POST /v1/agent/jobs/{id}/blobs", "POST /v1/agent/jobs/{id}/logs/{stream}"} {
		if !binary(routes[route].RequestBody) {
			t.Errorf("%s takes %v", route, routes[route].RequestBody)
		}
	}
	for _, route := range []string{"GET /v1/jobs/{id}/outputs/{digest}", "GET /v1/jobs/{id}/logs/{stream}", "GET /v1/cluster/snapshot", "GET /v1/agent/jobs/{id}/blobs/{digest}"} {
		if !binary(routes[route].Responses["200"]) {
			t.Errorf("%s gives %v", route, routes[route].Responses["200"])
		}
	}
}

func TestAServerAnswersAsItsDocumentSays(t *testing.T) {
	c := clustertest.Start(t)
	secure, err := c.Config.TLS()
	check(t, err)
	client := &http.Client{Transport: rest.Transport(secure), Timeout: clustertest.Patience}
	defer client.CloseIdleConnections()
	for route, op := range fetch(t, c).routes {
		method, path, _ := strings.Cut(parameter.ReplaceAllString(route, "nothing"), " ")
		for _, token := range []string{"", c.Config.Token} {
			request, err := http.NewRequestWithContext(t.Context(), method, "https://"+c.Config.Addresses[0]+path, nil)
			check(t, err)
			request.Header.Set("Authorization", "Bearer "+token)
			response, err := client.Do(request)
			check(t, err)
			response.Body.Close()
			contentType, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type")) // a bad one is in no document
			if _, described := op.Responses[strconv.Itoa(response.StatusCode)].Content[contentType]; !described {
				t.Errorf("%s answers %s as %q, which the document does not have", route, response.Status, contentType)
			}
			if token == "" && (response.StatusCode == http.StatusUnauthorized) != (op.Security != nil) {
				t.Errorf("%s answers %s without a token, and its security is %v", route, response.Status, op.Security)
			}
		}
	}
}
