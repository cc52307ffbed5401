package state

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/pacer-vm/pacer/api"
)

// everyTask is who a file is for if it is not a part.
const everyTask = -1

// numbered is a name that ends in a number, before any extensions.
type numbered struct {
	prefix, extensions string
	number             uint64
}

func parseNumbered(name string) (numbered, bool) {
	dir, base := path.Split(name)
	stem, extensions, _ := strings.Cut(base, ".")
	word := strings.TrimRight(stem, "0123456789")
	number, err := strconv.ParseUint(stem[len(word):], 10, 64)
	return numbered{dir + word, extensions, number}, err == nil
}

// recipient returns which of so many tasks an output of a stage is for. A number in its
// name is not enough: the stage must say that it is a part, or its name must.
func recipient(from api.Stage, name string, tasks int) int {
	n, isPart := parseNumbered(name)
	if len(from.Parts) > 0 {
		isPart = isPart && slices.ContainsFunc(from.Parts, func(part string) bool { return strings.HasPrefix(name+"/", part+"/") })
	} else {
		isPart = isPart && (strings.HasSuffix("/"+n.prefix, "/parts/") || strings.HasSuffix("/"+n.prefix, "/part-"))
	}
	if !isPart {
		return everyTask
	}
	return int(n.number % uint64(tasks))
}

// handedFile is an output of a task that a stage comes after.
type handedFile struct {
	api.File
	from api.Task
	to   int
}

// handedTo yields the outputs so far of the stages that st comes after.
func (v View) handedTo(job *Job, st api.Stage) iter.Seq[handedFile] {
	return func(yield func(handedFile) bool) {
		graph := job.Spec.Graph()
		for task := range v.succeeded(job, st.After) {
			stage, _ := job.StageOf(task.Task.Stage)
			for _, f := range task.Outputs {
				if !yield(handedFile{f, *task.Task, recipient(graph[stage], f.Name, st.Tasks)}) {
					return
				}
			}
		}
	}
}

// UnclearParts explains why a stage cannot start, if an earlier one that names no parts has
// written a numbered file for each of its tasks. Either guess could give a wrong result.
func (v View) UnclearParts(job *Job, st api.Stage) string {
	if st.Tasks == 1 {
		return ""
	}
	type series struct{ stage, prefix, extensions string }
	graph, numbers, order := job.Spec.Graph(), map[series]map[uint64]string{}, []series{}
	for f := range v.handedTo(job, st) {
		stage, _ := job.StageOf(f.from.Stage)
		if n, ok := parseNumbered(f.Name); ok && f.to == everyTask && len(graph[stage].Parts) == 0 {
			s := series{f.from.Stage, n.prefix, n.extensions}
			if numbers[s] == nil {
				numbers[s], order = map[uint64]string{}, append(order, s)
			}
			numbers[s][n.number] = f.Name
		}
	}
	for _, s := range order {
		names, last := numbers[s], uint64(st.Tasks-1)
		if len(names) == st.Tasks && slices.Max(slices.Collect(maps.Keys(names))) == last {
			return fmt.Sprintf("stage %s wrote %q to %q, as many as stage %s has tasks; if each is for one task, name their output "+
				"in %[1]s's parts, and if all are for every task, give it parts: none", s.stage, names[0], names[last], st.Name)
		}
	}
	return ""
}

// Routing says where a job's stages have sent their outputs.
func (v View) Routing(job *Job) (all []api.Routing) {
	const shown = 12
	for _, st := range job.Spec.Graph() {
		recipients := map[string]map[string]int{}
		for _, from := range st.After {
			recipients[from] = map[string]int{}
		}
		for f := range v.handedTo(job, st) {
			recipients[f.from.Stage][f.Name] = f.to
		}
		for _, from := range st.After {
			to := recipients[from]
			names := slices.SortedFunc(maps.Keys(to), func(a, b string) int { return cmp.Or(to[a]-to[b], strings.Compare(a, b)) })
			routing := api.Routing{From: from, To: st.Name, Files: []api.RoutedFile{}, More: max(0, len(names)-shown)}
			for _, name := range names[:min(shown, len(names))] {
				file := api.RoutedFile{Name: name}
				if to[name] != everyTask {
					file.Task = new(to[name])
				}
				routing.Files = append(routing.Files, file)
			}
			all = append(all, routing)
		}
	}
	return all
}
