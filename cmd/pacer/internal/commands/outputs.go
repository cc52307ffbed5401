package commands

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/pacer-vm/pacer/api"
)

// fetchOutputs brings a job's outputs into dir, and returns them with their names
// there. All are fetched before any is put in place. Those of a job that did not
// succeed replace nothing.
func (s *session) fetchOutputs(ctx context.Context, client *api.Client, job api.Job, dir string) ([]api.File, error) {
	if len(job.Outputs) == 0 {
		return []api.File{}, nil
	}
	declared, err := declaredOutputs(ctx, client, job)
	if err != nil {
		return nil, withFetchAdvice(err, job.ID)
	}
	results, err := groupOutputs(job.Outputs, declared)
	if err != nil {
		return nil, err
	}
	subdir := "."
	if job.State != api.Succeeded && anyExists(dir, slices.Concat(declared, resultNames(results))) {
		subdir = fmt.Sprintf("pacer-%s-%s", job.ID, job.State)
	}
	into := filepath.Join(dir, subdir)
	if err := s.fetchResults(ctx, client, job.ID, results, into); err != nil {
		return nil, withFetchAdvice(err, job.ID)
	}
	if subdir != "." {
		s.say("job %s did not succeed, so its outputs replace nothing: they are in %s", job.ID, into)
	} else if job.State != api.Succeeded {
		s.say("job %s did not succeed; what it wrote is in %s", job.ID, listPaths(into, resultNames(results)))
	}
	fetched := []api.File{}
	for _, file := range s.removeEscapingLinks(into, resultNames(results), job.Outputs) {
		file.Name = path.Join(subdir, file.Name)
		fetched = append(fetched, file)
	}
	return fetched, nil
}

// declaredOutputs returns the files and directories that a job's outputs make up:
// those that it asked for, or a directory for each stage if they come from many tasks.
func declaredOutputs(ctx context.Context, client *api.Client, job api.Job) ([]string, error) {
	spec := job.Spec
	if job.Task != nil { // a task's record does not repeat what its job says
		whole, err := api.Retry(ctx, briefly, func() (api.Job, error) { return client.Job(ctx, job.Task.Job) })
		if err != nil {
			return nil, err
		}
		spec = whole.Spec
	}
	graph := spec.Graph()
	stages := slices.DeleteFunc(slices.Clone(graph), func(stage api.Stage) bool {
		if job.Task != nil {
			return stage.Name != job.Task.Stage
		}
		return slices.ContainsFunc(graph, func(later api.Stage) bool { return slices.Contains(later.Needs(), stage.Name) })
	})
	if len(stages) == 1 && (job.Task != nil || stages[0].Tasks == 1) {
		return stages[0].Outputs, nil
	}
	var names []string
	for _, stage := range stages {
		if len(stage.Outputs) > 0 {
			names = append(names, stage.Name)
		}
	}
	return names, nil
}

// groupOutputs sorts files by the declared output that each belongs to.
func groupOutputs(files []api.File, declared []string) ([]*result, error) {
	var results []*result
	byName := map[string]*result{}
	for _, file := range files {
		if !api.ValidFileName(file.Name) {
			return nil, fmt.Errorf("output %.100q is not a path inside the output directory", file.Name)
		}
		name := file.Name
		if i := slices.IndexFunc(declared, func(output string) bool { return isWithin(file.Name, output) }); i >= 0 {
			name = declared[i]
		}
		if byName[name] == nil {
			byName[name] = &result{name: name}
			results = append(results, byName[name])
		}
		byName[name].files = append(byName[name].files, file)
	}
	return results, nil
}

// isWithin reports whether a clean path is dir, or lies below it.
func isWithin(name, dir string) bool { return name == dir || strings.HasPrefix(name, dir+"/") }

func resultNames(results []*result) (names []string) {
	for _, r := range results {
		names = append(names, r.name)
	}
	return names
}

func anyExists(dir string, names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		_, err := os.Lstat(filepath.Join(dir, name))
		return !errors.Is(err, fs.ErrNotExist)
	})
}

func listPaths(dir string, names []string) string {
	paths := make([]string, len(names))
	for i, name := range names {
		paths[i] = filepath.Join(dir, name)
	}
	return strings.Join(paths, ", ")
}

// fetchResults leaves what is in dir as it was if it fails.
func (s *session) fetchResults(ctx context.Context, client *api.Client, id api.JobID, results []*result, dir string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, r := range results {
		r.chooseStaging(root)
		defer func() { _ = root.RemoveAll(r.staging) }() // it has content only after an error, which is the one that matters
	}
	if err := s.download(ctx, client, id, root, results); err != nil {
		return err
	}
	if err := putInPlace(root, results, id); err != nil {
		return err
	}
	for _, r := range results {
		if r.previous != "" && !r.discardPrevious(root) {
			s.say("%s is replaced; the earlier one is kept as %s, since it holds what this job did not write",
				filepath.Join(dir, r.name), filepath.Join(dir, r.previous))
		}
	}
	return nil
}

// download writes each result under its staging name. Every directory is made before
// any link, so nothing is written through one.
func (s *session) download(ctx context.Context, client *api.Client, id api.JobID, root *os.Root, results []*result) error {
	var total api.Bytes
	for _, r := range results {
		total += api.TotalSize(r.files)
		for _, file := range r.files {
			if err := root.MkdirAll(path.Dir(r.staged(file)), 0o777); err != nil {
				return fmt.Errorf("fetching output %s: %w", file.Name, err)
			}
		}
	}
	m := s.meter("fetching", total)
	defer m.stop()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(transfers)
	for _, r := range results {
		for _, file := range r.files {
			group.Go(func() error {
				part := m.part()
				fill := func(w io.Writer) error { return client.Output(ctx, id, file, part.writing(w)) }
				_, err := api.Retry(ctx, longer, func() (struct{}, error) { return struct{}{}, create(root, r.staged(file), file, fill) })
				if err != nil {
					return fmt.Errorf("fetching output %s: %w", file.Name, err)
				}
				return nil
			})
		}
	}
	return group.Wait()
}

// create makes a file, a directory or a link where there is none, and leaves none if it fails.
func create(root *os.Root, name string, f api.File, fill func(io.Writer) error) error {
	mode := fs.FileMode(0o666)
	switch {
	case f.Directory:
		return root.Mkdir(name, 0o777)
	case f.Link:
		return createLink(root, name, f, fill)
	case f.Executable:
		mode = 0o777
	}
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	if err := cmp.Or(fill(file), file.Close()); err != nil {
		_ = root.Remove(name) // err is the one that matters
		return err
	}
	return nil
}

func createLink(root *os.Root, name string, f api.File, fill func(io.Writer) error) error {
	if f.Size > api.MaxPathBytes {
		return fmt.Errorf("it is a link whose target has %d bytes", f.Size)
	}
	var target strings.Builder
	if err := fill(&target); err != nil {
		return err
	}
	return root.Symlink(target.String(), name)
}

// withFetchAdvice says how to get the outputs after all, if there is a way.
func withFetchAdvice(err error, id api.JobID) error {
	rejection, rejected := errors.AsType[*api.Error](err)
	switch {
	case errors.Is(err, api.ErrUnavailable) || rejected && rejection.Status >= http.StatusInternalServerError:
		return fmt.Errorf("%w; `pacer job outputs %s` tries again", err, id)
	case errors.As(err, new(*fs.PathError)) || errors.As(err, new(*os.LinkError)):
		return fmt.Errorf("%w; `pacer job outputs %s --dir DIR` fetches the outputs elsewhere", err, id)
	}
	return err
}
