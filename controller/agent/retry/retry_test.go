package retry

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pacer-vm/pacer/api"
)

func TestHowOftenACallThatKeepsFailingIsMadeInAMinute(t *testing.T) {
	refused := &api.Error{Status: http.StatusInternalServerError}
	for name, c := range map[string]struct {
		repeat      func(context.Context, func() error) error
		failure     error
		least, most int
	}{
		"nobody answers":        {WhileTransient, api.ErrUnavailable, 160, 490},
		"a server refuses":      {WhileTransient, refused, 17, 21},
		"the request is bad":    {WhileTransient, &api.Error{Status: http.StatusNotFound}, 1, 1},
		"the cause is unknown":  {WhileTransient, errors.New("a full disk"), 1, 1},
		"it cannot be given up": {Forever, &api.Error{Status: http.StatusNotFound}, 17, 21},
		"it is urgent":          {Eagerly, refused, 160, 490},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			calls := 0
			err := c.repeat(ctx, func() error {
				calls++
				return c.failure
			})
			if err == nil || calls < c.least || calls > c.most {
				t.Errorf("%s: %d calls, and then %v", name, calls, err)
			}
		})
	}
}
