package rig

import (
	"context"
	"encoding/json"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
)

// StartAgent returns when a pacer agent has joined a server's cluster. It is removed
// from that when tb ends, since one that is merely stopped leaves its guests running.
func StartAgent(tb testing.TB, server *Daemon) {
	tb.Helper()
	d, operator := NewDev(tb), Client(tb, server.ClientFile())
	d.process = exec.Command(Binary(tb, "pacer"), "agent", "--json",
		"--data-dir", filepath.Join(d.Dir, "agent"), "--join", filepath.Join(server.Dir, "join-token"))
	d.process.Stderr, d.process.WaitDelay = &d.log, time.Second
	d.process.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM} // for a test that times out
	stdout, err := d.process.StdoutPipe()
	if err == nil {
		err = d.process.Start()
	}
	if err != nil {
		d.process = nil
		tb.Fatal(err)
	}
	var machine api.Machine
	if err := json.NewDecoder(stdout).Decode(&machine); err != nil {
		tb.Fatalf("pacer agent did not start: %v", err)
	}
	tb.Cleanup(func() {
		ctx := context.WithoutCancel(tb.Context())
		if _, err := api.Retry(ctx, patience, func() (api.Host, error) { return operator.RemoveHost(ctx, api.HostID(machine.Name), true) }); err != nil {
			tb.Errorf("removing the host: %v", err)
			return
		}
		d.Wait()
	})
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
