package retry

import "log/slog"

// FailureLog logs the first of a run of failures, and the success that ends the run.
type FailureLog struct {
	log     *slog.Logger
	doing   string
	failing bool
}

// NewFailureLog returns one for a call that is described as in "reaching libvirtd".
func NewFailureLog(log *slog.Logger, doing string) *FailureLog {
	return &FailureLog{log: log, doing: doing}
}

// Note takes the outcome of a try.
func (f *FailureLog) Note(err error) {
	switch {
	case err != nil && !f.failing:
		f.log.Warn(f.doing+" fails; trying on", "error", err)
	case err == nil && f.failing:
		f.log.Info(f.doing + " works again")
	}
	f.failing = err != nil
}
