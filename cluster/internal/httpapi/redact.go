package httpapi

import (
	"slices"
	"strings"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

// redact takes the values of environment variables out of an answer, unless the caller's
// tenant set them and the caller could have. It takes any because every answer passes through it.
func redact(caller state.Token, answer any) {
	switch a := answer.(type) {
	case *api.Job:
		if a != nil && !caller.Owns(a.Tenant) {
			redactJob(a)
		}
	case *api.Image:
		if !caller.Owns(a.Tenant) {
			a.Root = redactRoot(a.Root)
		}
	case *api.Answer:
		redact(caller, a.Job)
	case *api.JobPage:
		redactEach(caller, a.Jobs)
	case *api.Overview:
		redactEach(caller, a.Jobs)
	case *[]api.Job:
		redactEach(caller, *a)
	case *[]api.Image:
		redactEach(caller, *a)
	}
}

func redactEach[Item api.Job | api.Image](caller state.Token, items []Item) {
	for i := range items {
		redact(caller, &items[i])
	}
}

// redactJob copies what it changes, since the job shares that with the state.
func redactJob(job *api.Job) {
	job.Spec.Env = namesOf(job.Spec.Env)
	job.Spec.Stages = slices.Clone(job.Spec.Stages)
	for i := range job.Spec.Stages {
		job.Spec.Stages[i].Env = namesOf(job.Spec.Stages[i].Env)
	}
	if job.Root != nil {
		job.Root = new(redactRoot(*job.Root))
	}
}

func namesOf(env map[string]string) map[string]string {
	names := make(map[string]string, len(env))
	for name := range env {
		names[name] = api.Hidden
	}
	return names
}

func redactRoot(root api.Root) api.Root {
	root.Config.Env = slices.Clone(root.Config.Env)
	for i, entry := range root.Config.Env {
		name, _, _ := strings.Cut(entry, "=")
		root.Config.Env[i] = name + "=" + api.Hidden
	}
	return root
}
