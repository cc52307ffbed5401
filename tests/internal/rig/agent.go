package rig

import (
	"context"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
)

// StartAgent returns when a pacer agent has joined a server's cluster.
func StartAgent(tb testing.TB, server *Daemon) { NewAgent(tb, server).Start() }

// NewAgent returns a pacer agent that is yet to be started. Its host is removed from the
// cluster when tb ends, since one that is merely stopped leaves its guests running.
func NewAgent(tb testing.TB, server *Daemon, flags ...string) *Daemon {
	d, operator := NewDev(tb, append(flags, "--join", filepath.Join(server.Dir, "join-token"))...), Client(tb, server.ClientFile())
	d.command = "agent"
	tb.Cleanup(func() {
		if d.name == "" { // it never joined
			return
		}
		if d.process == nil { // to clear up after itself
			d.Start()
		}
		ctx := context.WithoutCancel(tb.Context())
		if _, err := api.Retry(ctx, patience, func() (api.Host, error) { return operator.RemoveHost(ctx, api.HostID(d.name), true) }); err != nil {
			tb.Errorf("removing the host: %v", err)
			return
		}
		d.Wait()
	})
	return d
}

// Name is that of an agent's host.
func (d *Daemon) Name() string { return d.name }

// PowerOff kills an agent and its guests, as the failure of their host would.
func (d *Daemon) PowerOff() {
	d.Signal(syscall.SIGKILL)
	for _, guest := range d.Guests() {
		_ = syscall.Kill(guest.PID, syscall.SIGKILL) // it may just have ended
	}
}

// Running reports whether d has been started, and not ended since.
func (d *Daemon) Running() bool { return d.process != nil }

// GuestFiles returns the files of an agent's guests that match a pattern.
func (d *Daemon) GuestFiles(pattern string) []string {
	files, _ := filepath.Glob(filepath.Join(d.Dir, "agent/libvirt/lib/images/pacer-*/guests/*", pattern)) // the pattern is a test's own
	return files
}

// Wait returns the exit code of a process that is to end of itself.
func (d *Daemon) Wait() int {
	d.tb.Helper()
	process := d.process
	hung := time.AfterFunc(patience, func() { _ = process.Process.Kill() })
	_ = process.Wait()
	if !hung.Stop() { // the code says how it ended
		d.tb.Error("gave up waiting until pacer ends")
	}
	d.process = nil
	return process.ProcessState.ExitCode()
}
