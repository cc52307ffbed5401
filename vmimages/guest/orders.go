package guest

import (
	"sync"
	"time"

	"github.com/pacer-vm/pacer/vmimages/protocol"
)

// orders are those of the host's that others wait for.
type orders struct {
	stop, released chan struct{} // each is closed when it has come
	secrets        chan [][]byte
}

func newOrders() orders {
	return orders{stop: make(chan struct{}), released: make(chan struct{}), secrets: make(chan [][]byte, 1)}
}

// serve carries out the host's orders until it is released.
func (o orders) serve(control port, logs *logs, heartbeat *heartbeat, moved func()) {
	stop := sync.OnceFunc(func() { close(o.stop) })
	var held *hold
	var attempt int
	test := sync.OnceValue(func() *benchmark { return new(benchmark) }) // only a host's trial guest needs one
	for lines := protocol.NewReader[protocol.Order](control); ; {
		switch order, err := lines.Next(); {
		case err != nil: // a port reads EOF while no agent is connected
			time.Sleep(100 * time.Millisecond)
		case order.Release:
			close(o.released)
			return
		case order.Stop:
			stop()
		case len(order.Secrets) > 0 && len(o.secrets) == 0:
			o.secrets <- order.Secrets
		case order.Rewind != nil:
			logs.rewind(*order.Rewind)
		case order.Hold != 0 && held == nil:
			held = startHold(order.Hold, control, logs)
		case order.Hold != 0:
			held.number.Store(order.Hold)
		case !order.Resume.IsZero() && held != nil:
			held.end(order.Resume)
			held = nil
		case !order.Clock.IsZero():
			setClock(order.Clock)
			if order.Attempt != attempt {
				attempt = order.Attempt
				moved()
			}
		case order.Rounds > 0 && order.Rounds > test().rounds:
			test().runUntil(order.Rounds)
			heartbeat.announce(func(s *protocol.Status) { s.Rounds = order.Rounds })
		}
	}
}
