package guest

import (
	"sync"
	"time"

	"github.com/pacer-vm/pacer/vmimages/protocol"
)

// serveOrders carries out the host's orders until it is released.
func serveOrders(control port, logs *logs, heartbeat *heartbeat, moved, stop func(), released chan<- struct{}) {
	var held *hold
	var attempt int
	test := sync.OnceValue(func() *benchmark { return new(benchmark) }) // only a host's trial guest needs one
	for orders := protocol.NewReader[protocol.Order](control); ; {
		switch order, err := orders.Next(); {
		case err != nil: // a port reads EOF while no agent is connected
			time.Sleep(100 * time.Millisecond)
		case order.Release:
			close(released)
			return
		case order.Stop:
			stop()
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
