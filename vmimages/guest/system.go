package guest

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pacer-vm/pacer/vmimages/protocol"
)

// system is what differs between a guest that Pacer boots and a VM image.
type system interface {
	// prepare leaves this process in the task's working directory.
	prepare(task protocol.Task) (account, error)
	// killRest ends what the program left running, which would keep its streams open.
	killRest(group int)
	// idle keeps a lease up, and returns when it may power off.
	idle(env []string, stop <-chan struct{})
	// rejoinNetwork gets an address from another host's network, if the guest has one.
	rejoinNetwork()
}

// ownSystem is a guest whose init this is.
type ownSystem struct{}

func (ownSystem) prepare(task protocol.Task) (account, error) {
	if task.Network {
		if err := joinNetwork(); err != nil {
			return account{}, err
		}
	}
	if len(task.Data) > 0 {
		if err := loadModules(protocol.DataModulesDir); err != nil {
			return account{}, err
		}
	}
	if task.Container == nil {
		return root, enterWorkDir()
	}
	return enterContainer(*task.Container, len(task.Outputs) > 0)
}

func (ownSystem) killRest(int) { _ = unix.Kill(-1, unix.SIGKILL) } // fails if there is none

// idle keeps a root shell on the console.
func (ownSystem) idle(env []string, stop <-chan struct{}) {
	go func() {
		for !closed(stop) {
			if err := runShell(append(env, "TERM=vt220")); err != nil {
				fmt.Fprintln(os.Stderr, "There is no shell on this console:", err)
				return
			}
			time.Sleep(200 * time.Millisecond)
		}
	}()
	<-stop
	_ = unix.Kill(-1, unix.SIGTERM)
	_ = unix.Kill(-1, unix.SIGHUP) // a shell ignores SIGTERM
	for giveUp := time.Now().Add(10 * time.Second); time.Now().Before(giveUp); time.Sleep(20 * time.Millisecond) {
		if !hadChild(-1, unix.WNOHANG) {
			return
		}
	}
}

func runShell(env []string) error {
	console, err := os.OpenFile("/dev/ttyS0", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		return err
	}
	defer console.Close()
	shell := exec.Command("/bin/sh")
	shell.Env, shell.Stdin, shell.Stdout, shell.Stderr = env, console, console, console
	shell.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	if err := shell.Start(); err != nil {
		return err
	}
	reapUntil(shell.Process.Pid)
	return shell.Process.Release()
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// imageSystem is a VM image, which has its own init, network and console.
type imageSystem struct{}

func (imageSystem) prepare(protocol.Task) (account, error) { return root, enterWorkDir() }

// killRest begins with the program's process group, which is usually all: a search of
// /proc is slow under emulation, and comes just before the deadline. Whatever left the
// group goes a generation at a time, as each becomes this process's children.
func (imageSystem) killRest(group int) {
	for left := true; left; left = hadChild(-group, 0) {
		_ = unix.Kill(-group, unix.SIGKILL) // fails if there is none
	}
	for hadChild(-1, unix.WNOHANG) {
		for _, pid := range children() {
			_ = unix.Kill(pid, unix.SIGKILL) // it may just have ended
		}
		hadChild(-1, 0)
	}
}

// hadChild reaps one of the children that pid selects, and tells whether there was any.
func hadChild(pid, options int) bool {
	_, err := unix.Wait4(pid, nil, options, nil)
	return !errors.Is(err, unix.ECHILD)
}

func children() (pids []int) {
	mark := fmt.Appendf(nil, "\nPPid:\t%d\n", os.Getpid())
	for _, dir := range processes() {
		if status, err := os.ReadFile(dir + "/status"); err == nil && bytes.Contains(status, mark) {
			pid, _ := strconv.Atoi(filepath.Base(dir)) // it is all digits
			pids = append(pids, pid)
		}
	}
	return pids
}

// idle never returns: the power button has the system shut down, and that ends
// this process too.
func (imageSystem) idle([]string, <-chan struct{}) { select {} }
