// Package guest is Pacer's side of a guest: its init, or a service in a VM image.
// It runs one task, tells the host how the task is doing, and hands over its
// logs and outputs.
//
// It is copied into every guest and its size is paid for at every boot, so of
// Pacer it may import only the protocol. It does without net and os/user, which
// would link it to a C library wherever cgo is on.
//
// The goroutines that serve the ports end when the guest powers off.
package guest

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/pacer-vm/pacer/vmimages/protocol"
)

// Init boots the guest and runs its task. It returns when the host has the
// result. It must be process 1: it mounts over the system's directories, and
// kills every other process when the program ends.
func Init() error {
	if os.Getpid() != 1 {
		return errors.New("not running as a guest's init")
	}
	if err := boot(); err != nil {
		return err
	}
	return serve(ownSystem{})
}

// Serve runs the task beside the system that a VM image has booted. It returns
// when the host has the result.
func Serve() error {
	if err := mountScratch(); err != nil {
		return err
	}
	// The program's orphans then come here, as they would to an init.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return err
	}
	return serve(imageSystem{})
}

func serve(sys system) error {
	task, err := readTask()
	if err != nil {
		return err
	}
	control, err := openPort(protocol.ControlPort)
	if err != nil {
		return err
	}
	logPort, err := openPort(protocol.LogPort)
	if err != nil {
		return err
	}
	logs, err := newLogs(scratchDir)
	if err != nil {
		return err
	}
	meter, err := newMeter(logs.spools[protocol.Stdout]) // the logs have taken their room by now
	if err != nil {
		return err
	}
	go logs.send(logPort)
	heartbeat := newHeartbeat()
	from := newOrders()
	go from.serve(control, logs, heartbeat, sys.rejoinNetwork)

	exit := run(sys, task, heartbeat, logs, meter, from, func() { go heartbeat.beat(control, task, meter) })
	peaks := meter.sample()
	heartbeat.announce(func(s *protocol.Status) { s.Exit, s.Peaks = &exit, peaks })

	seal := logs.seal()
	sealOutputs(task, &seal)
	heartbeat.announce(func(s *protocol.Status) { s.Sealed = &seal })
	<-from.released
	return nil
}

// PowerOff ends the guest.
func PowerOff() {
	_ = unix.IoctlSetInt(int(os.Stderr.Fd()), unix.TCSBRK, 1) // let the console drain
	_ = unix.Reboot(unix.LINUX_REBOOT_CMD_POWER_OFF)          // if this returns, so does init, and the kernel stops
}

func readTask() (protocol.Task, error) {
	var task protocol.Task
	data, err := os.ReadFile(filepath.Join(scratchDir, protocol.TaskFile))
	if err == nil {
		err = json.Unmarshal(data, &task)
	}
	if err != nil {
		return task, fmt.Errorf("reading the task: %w", err)
	}
	return task, nil
}
