package store

import (
	"bytes"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/pacer-vm/pacer/cluster/internal/format"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

// apply gives a store a batch as a follower gets it: as bytes that another server wrote in a term.
func apply(t *testing.T, s *Store, term uint64, b Batch) error {
	t.Helper()
	entry, _, err := New().Prepare(b)
	if err != nil {
		t.Fatal(err)
	}
	return s.Apply(0, term, entry)
}

func addTenant(t *testing.T, s *Store, name string) {
	t.Helper()
	if err := apply(t, s, 1, Batch{Term: 1, Version: s.View().Version, Ops: []state.Op{state.Tenant{Name: name}}}); err != nil {
		t.Fatal(err)
	}
}

func tenants(view *state.View) string {
	var names []string
	for tenant := range view.Tenants.All() {
		names = append(names, tenant.Name)
	}
	return strings.Join(names, " ")
}

func TestAViewDoesNotSeeLaterEntries(t *testing.T) {
	s := New()
	addTenant(t, s, "a")
	before := s.View()
	addTenant(t, s, "b")
	if tenants(before) != "a" || tenants(s.View()) != "a b" {
		t.Errorf("the views have %q and %q", tenants(before), tenants(s.View()))
	}
}

func TestABatchFromAnotherTermOrVersionChangesNothing(t *testing.T) {
	s := New()
	addTenant(t, s, "a")
	ops := []state.Op{state.Tenant{Name: "b"}}
	for _, stale := range []Batch{{Term: 1, Version: 1, Ops: ops}, {Term: 2, Version: 0, Ops: ops}, {Term: 2, Version: 2, Ops: ops}} {
		if err := apply(t, s, 2, stale); !errors.Is(err, ErrStale) || tenants(s.View()) != "a" {
			t.Errorf("%+v gave %v, and left %q", stale, err, tenants(s.View()))
		}
	}
}

func TestASnapshotReplacesTheStateUnlessItIsDamaged(t *testing.T) {
	from, to := New(), New()
	addTenant(t, from, "a")
	addTenant(t, from, "b")
	addTenant(t, to, "c")
	var snapshot bytes.Buffer
	if err := format.WriteSnapshot(&snapshot, from.View()); err != nil {
		t.Fatal(err)
	}
	if err := to.Restore(bytes.NewReader(snapshot.Bytes()[:snapshot.Len()-6])); err == nil || tenants(to.View()) != "c" {
		t.Errorf("most of a snapshot gave %v, and left %q", err, tenants(to.View()))
	}
	if err := to.Restore(&snapshot); err != nil || tenants(to.View()) != "a b" || to.View().Version != 2 {
		t.Errorf("a snapshot gave %v, and left %q at version %d", err, tenants(to.View()), to.View().Version)
	}
}

// restoreOf returns the batches, which are several, that would leave a store with one tenant.
func restoreOf(t *testing.T, s *Store, tenant string) []Batch {
	next := state.New()
	next.Apply(state.Tenant{Name: tenant})
	for range 8000 {
		next.Apply(state.Token{Hash: rand.Text()})
	}
	batches, err := RestoreBatches(1, s.View(), next.Freeze())
	if err != nil || len(batches) < 3 {
		t.Fatalf("there are %d batches (%v)", len(batches), err)
	}
	return batches
}

func TestARestoreThatIsCutShortOrInterruptedChangesNothing(t *testing.T) {
	s := New()
	addTenant(t, s, "a")
	applyAll := func(batches []Batch) (err error) {
		for b := range slices.Values(batches) {
			err = errors.Join(err, apply(t, s, 1, b))
		}
		return err
	}
	batches := restoreOf(t, s, "restored")
	if err := applyAll(batches[:2]); err != nil || tenants(s.View()) != "a" {
		t.Fatalf("its first parts gave %v, and left %q", err, tenants(s.View()))
	}
	addTenant(t, s, "b")
	if err := applyAll(batches[2:]); !errors.Is(err, ErrStale) || tenants(s.View()) != "a b" {
		t.Fatalf("its other parts gave %v, and left %q", err, tenants(s.View()))
	}
	if err := applyAll(restoreOf(t, s, "restored")); err != nil || tenants(s.View()) != "restored" {
		t.Errorf("another try gave %v, and left %q", err, tenants(s.View()))
	}
}
