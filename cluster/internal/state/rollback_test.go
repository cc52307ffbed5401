package state

import (
	"slices"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/admission/stages"
	"github.com/pacer-vm/pacer/api"
)

func TestAJobThatThePresentKnowsHasNoTaskFromTheSnapshot(t *testing.T) {
	present, snapshot := newReplay(t), newReplay(t)
	job, task := newJob("j", 1), newJob(TaskID("j", 0), 1)
	job.Stages, task.Task = []api.StageStatus{{Name: "a", Tasks: 1}}, &api.Task{Job: "j", Stage: "a"}
	second := *task
	second.ID, second.Order, second.Task = stages.SecondID(task.ID), 1, &api.Task{Job: "j", Stage: "a", Second: true}
	present.do(Command{Submit: job, Tasks: []Job{*task}})
	snapshot.do(Command{Submit: job, Tasks: []Job{*task, second}})

	snapshot.Reconcile(time.Time{}, present.View(), func(string, api.Blob) bool { return false })
	if tasks := slices.Collect(snapshot.View().Tasks("j")); len(tasks) != 1 || snapshot.View().Waiting() != 1 {
		t.Errorf("it has %d tasks, of which %d wait", len(tasks), snapshot.View().Waiting())
	}
}
