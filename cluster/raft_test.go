package cluster

import (
	"errors"
	"net"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

// The deadlock that a pipeline allows turns on a select inside Raft, which no test can steer.
func TestRaftIsGivenNoPipeline(t *testing.T) {
	peers := newPeerNetwork(t.Context(), identity{}, nil)
	transport := newTransport(undialled{peers}, hclog.NewNullLogger())
	defer transport.Close()
	if _, err := transport.AppendEntriesPipeline("follower", "nowhere"); !errors.Is(err, raft.ErrPipelineReplicationNotSupported) {
		t.Errorf("got %v", err)
	}
}

type undialled struct{ raft.StreamLayer }

func (undialled) Dial(raft.ServerAddress, time.Duration) (net.Conn, error) {
	return nil, errors.New("a pipeline was dialled")
}
