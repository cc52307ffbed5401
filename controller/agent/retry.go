package agent

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/hypervisor"
	"github.com/pacer-vm/pacer/internal/wait"
)

// The shortest and the longest pause before a failed call is made again.
const (
	retryEvery   = 250 * time.Millisecond
	longestPause = 15 * time.Second
)

// statusOf returns the HTTP status with which a server refused a call, or 0 if none did.
func statusOf(err error) int {
	if rejection, ok := errors.AsType[*api.Error](err); ok {
		return rejection.Status
	}
	return 0
}

// mayPass reports whether the same call could succeed later: nobody answered,
// or the refusal is about the servers' state and not about the request.
func mayPass(err error) bool {
	switch statusOf(err) {
	case 0:
		return errors.Is(err, api.ErrUnavailable) || errors.Is(err, hypervisor.ErrUnreachable) || errors.Is(err, hypervisor.ErrBusy)
	case http.StatusBadRequest, http.StatusNotFound, http.StatusGone, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity:
		return false
	}
	return true
}

// backoff spaces the tries of one call. The zero value is ready for use.
type backoff struct{ since time.Time }

// pause returns how long to wait after a failure. A server that refuses is left alone
// for a quarter of the time that the call has been failing, so a short fault costs
// little delay and a long one little load. A call that reaches nobody loads nobody.
func (b *backoff) pause(now time.Time, err error) time.Duration {
	if b.since.IsZero() {
		b.since = now
	}
	if statusOf(err) == 0 {
		return retryEvery
	}
	return min(max(now.Sub(b.since)/4, retryEvery), longestPause)
}

// persist repeats a call for as long as its failure may pass, or until ctx ends.
func persist(ctx context.Context, call func() error) error {
	var retry backoff
	for {
		err := call()
		if !mayPass(err) {
			return err
		}
		if !wait.For(ctx, retry.pause(time.Now(), err)) {
			return ctx.Err()
		}
	}
}
