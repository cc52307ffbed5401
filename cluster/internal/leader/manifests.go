package leader

import (
	"sync"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

// manifests are those of the stages whose inputs have lately been fetched. Going through every
// earlier task's outputs for each fetch would take time in the square of their number.
type manifests struct {
	mu     sync.Mutex
	stages map[api.Task]state.Manifest // by job and stage alone
}

// IsHanded reports whether a blob is an input of a task that has been let go.
func (l *Leader) IsHanded(task *state.Job, digest api.Digest) bool {
	view, stage := l.State.View(), api.Task{Job: task.Task.Job, Stage: task.Task.Stage}
	l.manifests.mu.Lock()
	defer l.manifests.mu.Unlock()
	if _, found := view.Job(stage.Job); !found { // it has been collected since the task was read
		return false
	}
	if l.manifests.stages[stage] == nil {
		l.manifests.stages[stage] = view.Manifest(task)
	}
	return view.IsInput(task, l.manifests.stages[stage], digest)
}

func (m *manifests) forget() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stages = map[api.Task]state.Manifest{}
}
