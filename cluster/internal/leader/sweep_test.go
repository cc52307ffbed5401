package leader

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/blobs"
	"github.com/pacer-vm/pacer/cluster/internal/store"
)

// stuckStore has old blobs, and does not finish deleting any until it is let go.
type stuckStore struct {
	blobs.Store
	old      []blobs.Key
	removing chan blobs.Key
	letGo    chan struct{}
}

func (s stuckStore) Before(_ context.Context, t time.Time) ([]blobs.Key, error) {
	if t.Before(time.Now()) {
		return nil, nil
	}
	return slices.Clone(s.old), nil
}

func (s stuckStore) Remove(_ context.Context, key blobs.Key, _ time.Time) error {
	s.removing <- key
	<-s.letGo
	return nil
}

func TestASlowSweepHoldsUpNoOtherBlobAndSparesOneThatIsWanted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := stuckStore{removing: make(chan blobs.Key, 100), letGo: make(chan struct{})}
		for i := range 100 {
			slow.old = append(slow.old, blobs.Key{Tenant: "ann", Digest: api.Digest(fmt.Sprint(i))})
		}
		l := New(Config{Store: store.New(), Blobs: slow})
		swept := make(chan error)
		go func() { swept <- l.sweep(t.Context(), time.Now().Add(time.Hour), "") }()
		synctest.Wait()

		wanted := slow.old[99]
		l.pins.pin("ann", []api.File{{Blob: api.Blob{Digest: wanted.Digest}}})() // waiting here would be a deadlock
		close(slow.letGo)
		if err := <-swept; err != nil || len(slow.removing) != 99 {
			t.Fatalf("it removed %d blobs: %v", len(slow.removing), err)
		}
		for range 99 {
			if <-slow.removing == wanted {
				t.Error("it removed the one that was wanted")
			}
		}
	})
}
