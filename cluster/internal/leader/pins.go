package leader

import (
	"sync"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/blobs"
)

// pins keep a sweep from deleting a blob between its being found and a command that needs it
// reaching the log. One lock around the sweep would do that too, but then a slow store would
// hold up every result.
type pins struct {
	sweeping sync.Mutex // one sweep at a time

	mu       sync.Mutex
	held     map[blobs.Key]int
	spared   map[blobs.Key]bool          // pinned at any time during the present sweep; nil between sweeps
	deleting map[blobs.Key]chan struct{} // closed when the store has answered
}

func newPins() pins {
	return pins{held: map[blobs.Key]int{}, deleting: map[blobs.Key]chan struct{}{}}
}

// pin protects a tenant's files until unpin is called. It waits only if one of these very
// blobs is being deleted.
func (p *pins) pin(tenant string, files []api.File) (unpin func()) {
	var deletions []chan struct{}
	p.mu.Lock()
	for _, file := range files {
		key := blobs.Key{Tenant: tenant, Digest: file.Digest}
		p.held[key]++
		if p.spared != nil {
			p.spared[key] = true
		}
		if done, found := p.deleting[key]; found {
			deletions = append(deletions, done)
		}
	}
	p.mu.Unlock()
	for _, done := range deletions {
		<-done
	}
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		for _, file := range files {
			key := blobs.Key{Tenant: tenant, Digest: file.Digest}
			p.held[key]--
			if p.held[key] == 0 {
				delete(p.held, key)
			}
		}
	}
}

// beginSweep must come before the sweep reads the state. Any blob that is needed
// is then either in what it reads, or spared.
func (p *pins) beginSweep() (end func()) {
	p.sweeping.Lock()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.spared = map[blobs.Key]bool{}
	for key := range p.held {
		p.spared[key] = true
	}
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.spared = nil
		p.sweeping.Unlock()
	}
}

// unlessSpared calls remove unless a blob has been pinned during the sweep.
func (p *pins) unlessSpared(key blobs.Key, remove func() error) error {
	done := make(chan struct{})
	p.mu.Lock()
	if p.spared[key] {
		p.mu.Unlock()
		return nil
	}
	p.deleting[key] = done
	p.mu.Unlock()
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.deleting, key)
		close(done)
	}()
	return remove()
}
