package agent

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/agentapi"
	"github.com/pacer-vm/pacer/vmimages/protocol"
)

// blobStore is a cluster whose blob store can be made to refuse.
type blobStore struct {
	*cluster
	status      atomic.Int64 // that every transfer is refused with; 0 for none
	refused     atomic.Int64
	largest     int64 // 0 for no limit
	mostOutputs int   // 0 for no limit
	sweeps      int   // how many results find that their blobs have just been collected
}

func (r *rig) withStore(status int) *blobStore {
	store := &blobStore{cluster: r.cluster}
	store.status.Store(int64(status))
	r.servers = store
	return store
}

func refusal(status int) error { return &api.Error{Status: status, Detail: http.StatusText(status)} }

func (s *blobStore) refuse() error {
	status := s.status.Load()
	if status == 0 {
		return nil
	}
	s.refused.Add(1)
	return refusal(int(status))
}

func (s *blobStore) Input(ctx context.Context, id api.JobID, blob api.Blob, w io.Writer) error {
	if err := s.refuse(); err != nil {
		return err
	}
	return s.cluster.Input(ctx, id, blob, w)
}

func (s *blobStore) Store(ctx context.Context, id api.JobID, content *io.SectionReader) (api.Blob, error) {
	if s.largest > 0 && content.Size() > s.largest {
		return api.Blob{}, refusal(http.StatusRequestEntityTooLarge)
	}
	if err := s.refuse(); err != nil {
		return api.Blob{}, err
	}
	return s.cluster.Store(ctx, id, content)
}

func (s *blobStore) Finish(ctx context.Context, r agentapi.Result) error {
	if s.mostOutputs > 0 && len(r.Outputs) > s.mostOutputs {
		return refusal(http.StatusRequestEntityTooLarge)
	}
	if s.sweeps > 0 {
		s.sweeps--
		s.locked(func() { clear(s.blobs) })
	}
	for _, output := range r.Outputs {
		if s.content(output.Blob) == "" {
			return refusal(http.StatusUnprocessableEntity)
		}
	}
	return s.cluster.Finish(ctx, r)
}

// writer returns an attempt that prints "done" and leaves these outputs.
func (r *rig) writer(outputs ...entry) agentapi.Assignment {
	job := r.bestEffort("writer", func(g *guest) {
		g.boot()
		g.work(2)
		g.print(protocol.Stdout, "done")
		g.exit(protocol.Exit{}, outputs...)
	})
	for _, output := range outputs {
		job.Spec.Outputs = append(job.Spec.Outputs, output.Name)
	}
	return job
}

// wantStored checks that a writer's result has its log and just these outputs.
func (r *rig) wantStored(result agentapi.Result, outputs ...entry) {
	r.t.Helper()
	if r.content(result.Logs[api.Stdout]) != "done" || len(result.Outputs) != len(outputs) {
		r.t.Fatalf("the result is %+v", result)
	}
	for i, want := range outputs {
		if got := result.Outputs[i]; got.Name != want.Name || r.content(got.Blob) != want.content {
			r.t.Errorf("output %d is %+v, holding %q", i, got, r.content(got.Blob))
		}
	}
}

func TestARefusedResultStaysOnItsHostUntilItIsStored(t *testing.T) {
	for status, awaited := range map[int]string{
		http.StatusInsufficientStorage: "room in the blob store",
		http.StatusInternalServerError: "Internal Server Error",
		http.StatusTooManyRequests:     "Too Many Requests",
		http.StatusNotFound:            "Not Found",
	} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			onRig(t, func(t *testing.T, r *rig) {
				store, job := r.withStore(status), r.writer(file("answer", "42"))
				saysWhy := func() bool { return strings.Contains(r.status(job).WaitingFor, awaited) }
				leave := r.run(job)
				r.await("word of what it waits for", saysWhy)
				leave()

				r.startAgent()
				time.Sleep(5 * time.Minute)
				store.refused.Store(0)
				time.Sleep(time.Minute)
				if _, ended := r.result(job); ended || !saysWhy() || store.refused.Load() > 10 {
					t.Errorf("after %d uploads in a minute it has ended: %v, and is %+v", store.refused.Load(), ended, r.status(job))
				}
				store.status.Store(0)
				r.wantStored(r.awaitSuccess(job), file("answer", "42"))
			})
		})
	}
}

func TestBlobsThatAreCollectedBeforeTheirResultAreStoredAgain(t *testing.T) {
	onRig(t, func(_ *testing.T, r *rig) {
		r.withStore(0).sweeps = 3
		job := r.writer(file("answer", "42"))
		r.run(job)
		r.wantStored(r.awaitSuccess(job), file("answer", "42"))
	})
}

func TestAFileThatCanNeverBeStoredCostsNoOther(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		r.withStore(0).largest = 10
		job := r.writer(file("a", "1"), file("big", "more than ten bytes"), file("c", "3"))
		r.run(job)
		got := r.awaitEnd(job, agentapi.Exited, `"big"`)
		r.wantStored(got, file("a", "1"), file("c", "3"))
		if !got.Incomplete {
			t.Error("it passes for complete")
		}
	})
}

func TestAResultThatIsTooLongKeepsItsLogsAndTheOutputsThatFit(t *testing.T) {
	onRig(t, func(_ *testing.T, r *rig) {
		r.withStore(0).mostOutputs = 2
		job := r.writer(file("a", "1"), file("b", "2"), file("c", "3"))
		r.run(job)
		r.wantStored(r.awaitEnd(job, agentapi.Exited, "only the first 2"), file("a", "1"), file("b", "2"))
	})
}

func TestARefusedFetchCostsNoAttemptAndHoldsUpNoOther(t *testing.T) {
	blob := api.Blob{Digest: api.Digest("sha256:" + strings.Repeat("a", 64)), Size: 5}
	for name, need := range map[string]func(*agentapi.Assignment){
		"input": func(a *agentapi.Assignment) { a.Spec.Inputs = []api.File{{Name: "data", Blob: blob}} },
		"image": func(a *agentapi.Assignment) { a.Root = &api.Root{Blob: blob} },
	} {
		t.Run(name, func(t *testing.T) {
			onRig(t, func(t *testing.T, r *rig) {
				r.roomForOneGuest()
				r.blobs[blob.Digest] = "bytes"
				store, job := r.withStore(http.StatusInternalServerError), r.bestEffort("job", computes(1))
				need(&job)
				r.run(job)
				time.Sleep(3 * time.Minute)
				if n := store.refused.Load(); n > 40 {
					t.Errorf("it asked %d times", n)
				}

				owner := r.reserved("owner", 5, 0, 20*time.Second, computes(5))
				r.assign(job, owner)
				r.await("the reserved start", func() bool { return r.guest(owner).Running })
				r.wantElapsed(owner.Reservation.Start, 0)
				r.awaitWithdrawal(job)

				store.status.Store(0)
				r.assign(job)
				r.awaitSuccess(job)
			})
		})
	}
}

// awaitWithdrawal withdraws an attempt, and waits for word that it has not been started.
func (r *rig) awaitWithdrawal(a agentapi.Assignment) {
	r.t.Helper()
	a.Withdrawal = 7
	r.assign(a)
	r.await("its confirmation", func() (confirmed bool) {
		r.locked(func() { confirmed = r.report.Withdrawn[a.Job] == a.Withdrawal })
		return confirmed
	})
}
